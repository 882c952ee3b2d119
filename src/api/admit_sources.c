#include "api/admission.h"

void ping_source_defaults(struct admission *a)
{
    (void)a;
}

void ping_source_validate(struct admission *a)
{
    (void)a;
}

void api_server_source_defaults(struct admission *a)
{
    (void)a;
}

void api_server_source_validate(struct admission *a)
{
    (void)a;
}

void sink_binding_defaults(struct admission *a)
{
    (void)a;
}

void sink_binding_validate(struct admission *a)
{
    (void)a;
}

void container_source_defaults(struct admission *a)
{
    (void)a;
}

void container_source_validate(struct admission *a)
{
    (void)a;
}

void kafka_source_defaults(struct admission *a)
{
    (void)a;
}

void kafka_source_validate(struct admission *a)
{
    (void)a;
}

void kafka_sink_defaults(struct admission *a)
{
    (void)a;
}

void kafka_sink_validate(struct admission *a)
{
    (void)a;
}
