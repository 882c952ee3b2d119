#include "base/dynlib.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static bool load(const struct dynlib *lib, struct err *err)
{
    void *handle = dlopen(lib->soname, RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        return err_set(err, ERR_SYSTEM, "%s; install the package %s", dlerror(), lib->package);
    for (size_t i = 0; i < lib->symbol_count; i++) {
        void *function = dlsym(handle, lib->symbols[i].name);
        if (!function)
            return err_set(err, ERR_SYSTEM, "%s lacks %s; upgrade the package %s", lib->soname,
                           lib->symbols[i].name, lib->package);
        memcpy(lib->symbols[i].slot, &function, sizeof function);
    }
    return !lib->init || lib->init(err);
}

bool dynlib_load(struct dynlib *lib, struct err *err)
{
    pthread_mutex_lock(&lock);
    if (!lib->loaded)
        lib->loaded = load(lib, err);
    bool loaded = lib->loaded;
    pthread_mutex_unlock(&lock);
    return loaded;
}
