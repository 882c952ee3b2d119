#include "autoscale/gauge.h"

#include "api/object.h"
#include "base/alloc.h"
#include "cluster/alarm.h"

struct scaler_reading gauge_read(const struct gauge *gauge)
{
    struct autoscale_demand demand =
        gauge->hooks->demand(gauge->hooks->arg, gauge->ns, gauge->name);
    return (struct scaler_reading){demand, cluster_mono_us(gauge->cluster)};
}

static void on_tick(void *arg)
{
    struct gauge *gauge = arg;
    const struct scaler_reading reading = gauge_read(gauge);
    enum scaler_news news = scaler_tick(&gauge->scaler, &reading);
    if (news == SCALER_NEEDS_PODS)
        controller_enqueue_first(gauge->controller, gauge->ns, gauge->name);
    else if (news == SCALER_CHANGED)
        controller_enqueue(gauge->controller, gauge->ns, gauge->name);
    alarm_start(gauge->alarm, SCALER_TICK_MS);
}

struct gauge *gauge_new(const struct pass *pass, const json_t *pa,
                        const struct autoscale_hooks *hooks)
{
    struct gauge *gauge = xmalloc(sizeof *gauge);
    *gauge = (struct gauge){
        .uid = xstrdup(obj_uid(pa)),
        .cluster = pass->cluster,
        .controller = pass->controller,
        .hooks = hooks,
        .ns = xstrdup(pass->ns),
        .name = xstrdup(pass->name),
        .alarm = alarm_new(pass->cluster, on_tick, gauge),
    };
    return gauge;
}

void gauge_free(struct gauge *gauge)
{
    if (!gauge)
        return;
    alarm_free(gauge->alarm);
    scaler_fini(&gauge->scaler);
    free(gauge->uid);
    free(gauge->ns);
    free(gauge->name);
    free(gauge);
}

struct activity_plan gauge_update(struct gauge *gauge, const struct scaler_setting *setting,
                                  bool poked)
{
    const struct scaler_reading reading = gauge_read(gauge);
    if (!alarm_armed(gauge->alarm))
        alarm_start(gauge->alarm, SCALER_TICK_MS);
    return scaler_update(&gauge->scaler, setting, &reading, poked);
}
