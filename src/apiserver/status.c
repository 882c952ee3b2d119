#include "apiserver/status.h"

#include "api/object.h"
#include "base/alloc.h"
#include "base/text.h"

static const struct {
    int code;
    const char *reason;
} outcomes[] = {
    [ERR_NONE] = {500, "InternalError"},
    [ERR_MALFORMED] = {400, "BadRequest"},
    [ERR_INVALID] = {422, "Invalid"},
    [ERR_NOT_FOUND] = {404, "NotFound"},
    [ERR_EXISTS] = {409, "AlreadyExists"},
    [ERR_CONFLICT] = {409, "Conflict"},
    [ERR_UNAUTHORIZED] = {401, "Unauthorized"},
    [ERR_FORBIDDEN] = {403, "Forbidden"},
    [ERR_EXPIRED] = {410, "Expired"},
    [ERR_TOO_LARGE] = {413, "RequestEntityTooLarge"},
    [ERR_UNSUPPORTED] = {415, "UnsupportedMediaType"},
    [ERR_UNAVAILABLE] = {503, "ServiceUnavailable"},
    [ERR_SYSTEM] = {500, "InternalError"},
};

static json_t *status_new(const char *outcome)
{
    return json_pack("{s:s, s:s, s:{}, s:s}", "kind", "Status", "apiVersion", "v1", "metadata",
                     "status", outcome);
}

json_t *status_failure(int code, const char *reason, const char *message)
{
    json_t *status = status_new("Failure");
    obj_set(status, "code", json_integer(code));
    obj_set_str(status, "reason", reason);
    obj_set_str(status, "message", message);
    return status;
}

static void set_subject(json_t *status, const struct kind *kind, const char *called,
                        const char *name)
{
    obj_set_str(status, "details.kind", called);
    obj_set_str(status, "details.group", *kind->group ? kind->group : NULL);
    obj_set_str(status, "details.name", name);
}

static void add_cause(json_t *status, const struct err *err, const char *path, const char *message)
{
    json_t *cause =
        json_pack("{s:s}", "reason",
                  err->code == ERR_CONFLICT ? "FieldManagerConflict" : "FieldValueInvalid");
    obj_set_str(cause, "field", path);
    obj_set_str(cause, "message", message);
    json_array_append_new(obj_ensure_array(status, "details.causes"), cause);
}

json_t *status_from_error(const struct err *err, const struct kind *kind, const char *name)
{
    /* kubectl shows the causes of an invalid object, and not the message. */
    bool invalid_object = kind && err->code == ERR_INVALID;
    scoped(buf_fini) struct buf message = {0};
    if (invalid_object)
        buf_printf(&message, "%s%s%s \"%s\" is invalid: ", kind->name, *kind->group ? "." : "",
                   kind->group, name ?: "");
    if (err->path)
        buf_printf(&message, "%s: ", err->path);
    buf_add_text(&message, err->message);

    json_t *status =
        status_failure(outcomes[err->code].code, outcomes[err->code].reason, message.data);
    if (kind)
        set_subject(status, kind, invalid_object ? kind->name : kind->plural, name);
    for (size_t i = 0; i < err->cause_count; i++)
        add_cause(status, err, err->causes[i].path, err->causes[i].message);
    if (invalid_object && err->cause_count == 0)
        add_cause(status, err, err->path, err->message);
    return status;
}

json_t *status_deleted(const struct kind *kind, const json_t *object)
{
    json_t *status = status_new("Success");
    set_subject(status, kind, kind->plural, obj_name(object));
    obj_set_str(status, "details.uid", obj_uid(object));
    return status;
}
