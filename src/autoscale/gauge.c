#include "autoscale/gauge.h"

#include "api/object.h"
#include "base/alloc.h"
#include "cluster/alarm.h"
#include "telemetry/tally.h"

struct scaler_reading gauge_read(const struct gauge *gauge)
{
    struct autoscale_demand demand =
        gauge->hooks->demand(gauge->hooks->arg, gauge->ns, gauge->name);
    return (struct scaler_reading){demand, cluster_mono_us(gauge->cluster)};
}

static void publish(const struct gauge *gauge, const struct scaler_reading *reading, bool tick)
{
    const struct scaler *scaler = &gauge->scaler;
    const struct scale_sample sample = {
        .awake = true,
        .rps = scaler->setting.scaling.metric == SCALING_RPS,
        .panicking = scaler->decider.panicking,
        .latest = scaler->latest,
        .stable = scaler->stable,
        .panic = scaler->panic,
        .target = scaler->setting.scaling.target,
        .concurrency = scaler->concurrency,
        .excess_capacity = scaler_excess_capacity(scaler),
        .desired = scaler->decider.want,
        .requested = gauge->replicas,
        .ready = scaler->setting.ready,
        .open = reading->demand.open,
        .waiting = reading->demand.waiting,
    };
    tally_scale(gauge->ns, gauge->name, &sample, tick, reading->now_us / 1000);
}

static void on_tick(void *arg)
{
    struct gauge *gauge = arg;
    const struct scaler_reading reading = gauge_read(gauge);
    enum scaler_news news = scaler_tick(&gauge->scaler, &reading);
    publish(gauge, &reading, true);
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
    const struct scaling *scaling = &gauge->scaler.setting.scaling;
    const struct scale_sample asleep = {.rps = scaling->metric == SCALING_RPS,
                                        .target = scaling->target};
    tally_scale(gauge->ns, gauge->name, &asleep, false, cluster_mono_ms(gauge->cluster));
    alarm_free(gauge->alarm);
    scaler_fini(&gauge->scaler);
    free(gauge->uid);
    free(gauge->ns);
    free(gauge->name);
    free(gauge);
}

bool gauge_absorb(struct gauge *gauge)
{
    const struct scaler_reading reading = gauge_read(gauge);
    if (!scaler_absorb(&gauge->scaler, &reading))
        return false;
    publish(gauge, &reading, false);
    return true;
}

struct activity_plan gauge_update(struct gauge *gauge, const struct scaler_setting *setting,
                                  bool poked)
{
    const struct scaler_reading reading = gauge_read(gauge);
    if (!alarm_armed(gauge->alarm))
        alarm_start(gauge->alarm, SCALER_TICK_MS);
    struct activity_plan plan = scaler_update(&gauge->scaler, setting, &reading, poked);
    gauge->replicas = plan.replicas;
    if (!scaler_asleep(&gauge->scaler, &plan))
        publish(gauge, &reading, false);
    return plan;
}
