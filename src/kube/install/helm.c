/* The template is derived, not written: the install is made with placeholders for the values, once
 * for each setting of the switches, and an object that a switch changes goes into an if and else.
 */
#include "kube/install/helm.h"

#include "api/keys.h"
#include "api/object.h"
#include "base/alloc.h"
#include "base/text.h"
#include "base/yaml.h"
#include "kube/install/names.h"

#define REPLICAS_MARK 987654321
#define TEXT_OF(macro) TEXT_OF_(macro)
#define TEXT_OF_(value) #value

enum {
    HAS_DOMAIN,
    HAS_CLAIMS,
    HAS_CLASS,
    ON_OPENSHIFT,
    SWITCH_COUNT,
    VARIANT_COUNT = 1 << SWITCH_COUNT,
};

static const char *const switches[SWITCH_COUNT] = {
    [HAS_DOMAIN] = "domain",
    [HAS_CLAIMS] = "storage.claims",
    [HAS_CLASS] = "storage.class",
    [ON_OPENSHIFT] = "openshift",
};

static const char *const replacements[][2] = {
    {"{{", "{{ \"{{\" }}"},
    {"VALUE_image", "{{ quote .Values.image }}"},
    {"VALUE_domain", "{{ quote .Values.domain }}"},
    {"VALUE_type", "{{ quote .Values.serviceType }}"},
    {"VALUE_class", "{{ quote .Values.storage.class }}"},
    {"VALUE_size", "{{ quote .Values.storage.size }}"},
    {TEXT_OF(REPLICAS_MARK), "{{ int .Values.replicas }}"},
};

static json_t *variant_new(struct install install, unsigned on)
{
    install.image = "VALUE_image";
    install.service_type = "VALUE_type";
    install.volume_size = "VALUE_size";
    install.replicas = REPLICAS_MARK;
    install.domain = on & 1 << HAS_DOMAIN ? "VALUE_domain" : NULL;
    install.storage_class = on & 1 << HAS_CLASS ? "VALUE_class" : NULL;
    install.claims = on & 1 << HAS_CLAIMS;
    install.openshift = on & 1 << ON_OPENSHIFT;
    return install_parts(&install);
}

static void write_object(struct buf *out, json_t *object)
{
    /* Deleting either would delete the users' objects. */
    enum kind_id kind = kind_of(object)->id;
    if (kind == KIND_NAMESPACE || kind == KIND_CUSTOM_RESOURCE_DEFINITION)
        obj_set_annotation(object, "helm.sh/resource-policy", "keep");
    scoped(buf_fini) struct buf text = {0};
    yaml_write(&text, object);
    buf_add_text(out, "---\n");
    for (const char *at = text.data; *at;) {
        size_t i = 0;
        while (i < countof(replacements) &&
               (*at != *replacements[i][0] || !text_has_prefix(at, replacements[i][0])))
            i++;
        if (i < countof(replacements)) {
            buf_add_text(out, replacements[i][1]);
            at += strlen(replacements[i][0]);
        } else {
            buf_add_char(out, *at++);
        }
    }
}

/* The switches before `next` are decided, and `on` has those of them that are on. */
static void write_variants(struct buf *out, json_t *const *variants, size_t index, unsigned on,
                           unsigned next)
{
    if (next == SWITCH_COUNT) {
        write_object(out, json_array_get(variants[on], index));
        return;
    }
    unsigned bit = 1U << next;
    bool matters = false;
    for (unsigned rest = on; rest < VARIANT_COUNT; rest += 2 * bit)
        matters |= !json_equal(json_array_get(variants[rest], index),
                               json_array_get(variants[rest | bit], index));
    if (matters) {
        buf_printf(out, "{{- if .Values.%s }}\n", switches[next]);
        write_variants(out, variants, index, on | bit, next + 1);
        buf_add_text(out, "{{- else }}\n");
    }
    write_variants(out, variants, index, on, next + 1);
    if (matters)
        buf_add_text(out, "{{- end }}\n");
}

static json_t *template_new(const struct install *install)
{
    json_t *variants[VARIANT_COUNT];
    for (unsigned on = 0; on < VARIANT_COUNT; on++)
        variants[on] = variant_new(*install, on);
    scoped(buf_fini) struct buf out = {0};
    json_auto_t *definitions = install_definitions(install);
    obj_each(definition, definitions)
        write_object(&out, definition);
    obj_each(object, variants[0]) {
        /* The namespace of the release exists already, and Helm would refuse to adopt it. */
        bool namespace = kind_of(object)->id == KIND_NAMESPACE;
        if (namespace)
            buf_printf(&out, "{{- if ne .Release.Namespace \"%s\" }}\n", obj_name(object));
        write_variants(&out, variants, object_index, 0, 0);
        if (namespace)
            buf_add_text(&out, "{{- end }}\n");
    }
    for (unsigned on = 0; on < VARIANT_COUNT; on++)
        json_decref(variants[on]);
    return json_string(out.data);
}

json_t *helm_chart(const struct install *install)
{
    json_t *chart =
        json_pack("{s:s, s:s, s:s, s:s, s:s, s:s}", "apiVersion", "v2", "name", INSTALL_NAME,
                  "description", INSTALL_SUMMARY, "version", KNAP_VERSION, "appVersion",
                  KNAP_VERSION, "kubeVersion", ">=" INSTALL_MIN_KUBERNETES "-0");
    json_t *values = json_pack(
        "{s:s, s:s, s:I, s:s, s:b, s:{s:b, s:s, s:s}}", "image", install->image, "domain",
        install->domain ?: "", "replicas", (json_int_t)install->replicas, "serviceType",
        install->service_type, "openshift", install->openshift, "storage", "claims",
        install->claims, "class", install->storage_class ?: "", "size", install->volume_size);
    return json_pack("{s:o, s:o, s:o}", "Chart.yaml", install_file(chart), "values.yaml",
                     install_file(values), "templates/knap.yaml", template_new(install));
}
