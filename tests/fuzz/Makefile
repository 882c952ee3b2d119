# Builds build/fuzz/fuzzer from the parsers alone. Run it from the root, as tests/fuzz/run does.
PARSERS := $(wildcard src/base/*.c src/api/*.c src/cloudevent/*.c) \
	$(addprefix src/,http/h1_parse.c http/head.c http/syntax.c gateway/model_field.c \
	node/net/directory.c node/net/dns_message.c node/keeper/protocol.c node/keeper/wire.c)
LAWS := tests/fuzz/main.c tests/unit/http/transcript.c \
	$(filter-out %_test.c,$(wildcard tests/unit/fuzz/*.c))
OBJECTS := $(patsubst %.c,build/fuzz/%.o,$(LAWS) $(PARSERS))
FLAGS := -g -O1 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all

build/fuzz/fuzzer: $(OBJECTS)
	clang $(FLAGS) -o $@ $^ $(shell pkg-config --libs jansson libuv openssl sqlite3 yaml-0.1) -lm

build/fuzz/%.o: %.c
	@mkdir -p $(@D)
	clang $(FLAGS) -D_GNU_SOURCE -DKNAP_VERSION='"fuzz"' -Isrc -Itests/unit -MMD -MP -c -o $@ $<

-include $(OBJECTS:.o=.d)
