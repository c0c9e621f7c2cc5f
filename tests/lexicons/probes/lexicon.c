// The example's kind and two that use the rest of the library, in one component.
#include "lectern.h"

#define lectern_define define_example
#include "example.h"
#undef lectern_define

static const char access[] = {
#embed "access.json"
    , 0};

static bool acts(const lectern_subject *subject, const char *act) {
    return lectern_is(lectern_at(subject->desired, "/act"), act);
}

static lectern_call server(const char *method, const char *first, lectern_json *second) {
    return (lectern_call){.endpoint = "server", .method = method, .path = LECTERN_LIST_OF(lectern_text(first), second)};
}

static lectern_json *or_else(lectern_json *value, lectern_json *other) { return value ? value : other; }

static lectern_problem *check_probe(const lectern_subject *subject) {
    lectern_json *size = lectern_at(subject->desired, "/parts/0/size");
    return size && size->text[0] == '-' ? lectern_invalid("/parts", "too small") : NULL;
}

static lectern_problem *plan_probe(const lectern_subject *subject, lectern_change *change) {
    if (acts(subject, "raise")) return lectern_failed(lectern_format("failed at lexicon.c:%d: out of ink", __LINE__));
    if (acts(subject, "refuse")) {
        lectern_problem *problem = lectern_invalid("/act", "not today");
        problem->hint = "try echo";
        return problem;
    }
    if (acts(subject, "echo")) {
        lectern_json *parts = lectern_at(subject->desired, "/parts"), *echoed = lectern_list(NULL, 0);
        for (size_t i = 0; i < parts->count; i++) {
            lectern_json *label = or_else(lectern_at(parts->items[i], "/label"), lectern_text("none"));
            lectern_add(echoed, NULL, LECTERN_LIST_OF(lectern_at(parts->items[i], "/size"), label));
        }
        lectern_between(change, "echo", NULL, LECTERN_OBJECT_OF({"parts", echoed}));
        return NULL;
    }
    lectern_call put = server("PUT", "probe.json", NULL);
    put.body = LECTERN_OBJECT_OF({"ink", lectern_text("blue")});
    change->recorded = LECTERN_OBJECT_OF({"made", lectern_bool(true)});
    change->outputs = LECTERN_OBJECT_OF({"seen", lectern_unknown()});
    if (lectern_between(change, "probe", subject->recorded, change->recorded)) lectern_add_effect(change, put);
    return NULL;
}

static lectern_problem *apply_probe(const lectern_subject *subject, lectern_change *change) {
    LECTERN_TRY(lectern_perform_all(subject, NULL));
    LECTERN_TRY(lectern_checkpoint(subject, LECTERN_OBJECT_OF({"made", lectern_bool(false)})));
    LECTERN_TRY(lectern_wait(subject, 5, "drying"));
    lectern_call reads[] = {server("GET", "probe.json", NULL), server("GET", "absent", NULL)};
    lectern_reply replies[2];
    lectern_json *stored = NULL;
    LECTERN_TRY(lectern_query_all(subject, reads, 2, replies));
    LECTERN_TRY(lectern_reply_json(&replies[0], &stored));
    lectern_json *seen = LECTERN_LIST_OF(lectern_at(stored, "/ink"), lectern_integer(replies[1].status));
    change->outputs = LECTERN_OBJECT_OF({"seen", seen});
    return NULL;
}

static lectern_problem *drain(lectern_child child, lectern_json **output, lectern_reply *end) {
    lectern_json *pieces = lectern_list(NULL, 0), *piece = NULL;
    do {
        LECTERN_TRY(lectern_child_read(child, &piece));
        lectern_add(pieces, NULL, piece);
    } while (piece->size > 0);
    *output = lectern_join(pieces);
    return lectern_child_wait(child, end);
}

static lectern_problem *walk(const lectern_subject *subject, lectern_json *seen) {
    lectern_json *near = NULL, *all = NULL, *none = NULL, *content = NULL, *files = lectern_list(NULL, 0);
    LECTERN_TRY(lectern_walk(subject, lectern_text("data"), 1, true, &near));
    LECTERN_TRY(lectern_walk(subject, lectern_text("data"), -1, false, &all));
    LECTERN_TRY(lectern_walk(subject, lectern_text("data/absent"), -1, false, &none));
    LECTERN_TRY(lectern_read_file(subject, lectern_text("data/absent"), &content));
    for (size_t i = 0; i < near->count; i++) {
        lectern_json *it = near->items[i], *sha256 = or_else(lectern_at(it, "/sha256"), lectern_null());
        lectern_json *target = or_else(lectern_at(it, "/link_target"), lectern_null());
        lectern_add(files, NULL, LECTERN_LIST_OF(lectern_at(it, "/path"), lectern_at(it, "/kind"), sha256, target));
    }
    lectern_add(seen, "files", files);
    lectern_add(seen, "counts", LECTERN_LIST_OF(lectern_integer(all->count), lectern_integer(none->count)));
    lectern_add(seen, "absent", lectern_bool(!content));
    return NULL;
}

static lectern_problem *hide(const lectern_subject *subject, lectern_json *seen, lectern_change *change) {
    lectern_json *bare = lectern_text("hush-hush"), *hush = lectern_sensitive(bare);
    lectern_json *path = lectern_join(LECTERN_LIST_OF(lectern_text("data/"), hush)), *content = NULL, *files = NULL;
    lectern_call call = server("GET", "read", hush);
    call.query = LECTERN_OBJECT_OF({"q", hush});
    call.headers = LECTERN_OBJECT_OF({"Referer", hush});
    lectern_reply reply;
    LECTERN_TRY(lectern_query(subject, call, &reply));
    LECTERN_TRY(lectern_read_file(subject, path, &content));
    LECTERN_TRY(lectern_walk(subject, path, -1, false, &files));
    bool same = lectern_equal(lectern_keyed_digest(subject, hush), lectern_keyed_digest(subject, bare));
    lectern_add(seen, "status", lectern_integer(reply.status));
    lectern_add(seen, "same", lectern_bool(same));
    lectern_add(seen, "sizes", LECTERN_LIST_OF(lectern_integer(content->size), lectern_at(files, "/0/size")));

    call.method = "PUT";
    call.path = LECTERN_LIST_OF(lectern_text("kept"), hush);
    call.body = hush;
    lectern_json *slots = LECTERN_OBJECT_OF({"word", hush});
    lectern_json *text = LECTERN_OBJECT_OF({"text", hush}), *streamed = LECTERN_OBJECT_OF({"text", path});
    lectern_add_effect(change, call);
    lectern_add_effect(change, (lectern_call){.command = "copy", .slots = slots, .inputs = text});
    lectern_add_effect(change, (lectern_call){.command = "copy", .slots = slots, .project_paths = streamed});
    return NULL;
}

static lectern_problem *plan_tool(const lectern_subject *subject, lectern_change *change) {
    lectern_json *seen = lectern_object(NULL, 0);
    if (acts(subject, "fill")) {
        lectern_call put = server("PUT", "made", lectern_unknown());
        put.query = put.body = LECTERN_OBJECT_OF({"id", lectern_unknown()});
        lectern_json *id = lectern_literal("[0, \"/id\"]");
        put.fill = LECTERN_OBJECT_OF({"/path/1", id}, {"/query/id", id}, {"/body/id", id});
        lectern_add_effect(change, (lectern_call){.command = "mint"});
        lectern_add_effect(change, put);
    }
    if (acts(subject, "spawn")) {
        lectern_child child;
        lectern_json *output = NULL;
        lectern_reply end;
        LECTERN_TRY(lectern_spawn(subject, (lectern_call){.command = "count"}, &child));
        LECTERN_TRY(drain(child, &output, &end));
        seen = LECTERN_OBJECT_OF({"size", lectern_integer(output->size)}, {"status", lectern_integer(end.status)});
        lectern_add_effect(change, (lectern_call){.command = "mint"});
    }
    if (acts(subject, "walk")) LECTERN_TRY(walk(subject, seen));
    if (acts(subject, "hide")) LECTERN_TRY(hide(subject, seen, change));
    if (acts(subject, "relay")) {
        lectern_call get = server("GET", "source", NULL), put = server("PUT", "form", NULL);
        get.headers = LECTERN_OBJECT_OF({":access", lectern_text("read")});
        put.headers = LECTERN_OBJECT_OF({":body", lectern_text("form")});
        put.body = LECTERN_OBJECT_OF({"a", lectern_text("b c")});
        put.fill = LECTERN_OBJECT_OF({"/headers/Referer", lectern_literal("[0, \"header:Content-Length\"]")});
        lectern_add_effect(change, get);
        lectern_add_effect(change, put);
    }
    if (acts(subject, "stumble")) {
        lectern_add_effect(change, server("DELETE", "absent", lectern_sensitive(lectern_text("hush-hush"))));
    }
    if (acts(subject, "forward")) {
        lectern_call put = server("PUT", "forwarded", NULL);
        put.body = lectern_at(subject->desired, "/text");
        put.headers = LECTERN_OBJECT_OF({"Referer", put.body});
        lectern_add_effect(change, put);
    }
    lectern_between(change, "tool", NULL, seen);
    change->outputs = LECTERN_OBJECT_OF({"started", lectern_unknown()});
    return NULL;
}

static lectern_problem *apply_tool(const lectern_subject *subject, lectern_change *change) {
    lectern_json *started = lectern_text("");
    if (acts(subject, "spawn")) {
        lectern_child child;
        lectern_reply end;
        LECTERN_TRY(lectern_start(subject, 0, &child));
        LECTERN_TRY(drain(child, &started, &end));
    } else {
        LECTERN_TRY(lectern_perform_all(subject, NULL));
    }
    change->outputs = LECTERN_OBJECT_OF({"started", started});
    return NULL;
}

static lectern_problem *discover(const lectern_subject *scope, lectern_json *owned) {
    const char *index = lectern_format("%s.json", lectern_at(scope->context, "/stack")->text);
    lectern_reply reply;
    lectern_json *paths = NULL;
    LECTERN_TRY(lectern_query(scope, server("GET", index, NULL), &reply));
    LECTERN_TRY(lectern_reply_json(&reply, &paths));
    for (size_t i = 0; i < paths->count; i++) {
        lectern_json *path = paths->items[i], *with = LECTERN_OBJECT_OF({"path", path}, {"content", lectern_text("")});
        lectern_json *one = LECTERN_OBJECT_OF({"kind", lectern_text("file")}, {"claim", path}, {"declaration", with});
        lectern_add(owned, NULL, one);
    }
    return NULL;
}

static lectern_problem *convert(const lectern_subject *scope, const char *path, lectern_json **conversion) {
    lectern_json *files = NULL, *resources = lectern_object(NULL, 0);
    LECTERN_TRY(lectern_walk(scope, lectern_text(path), -1, false, &files));
    for (size_t i = 0; i < files->count; i++) {
        lectern_json *name = lectern_at(files->items[i], "/path"), *content = NULL;
        if (!lectern_is(lectern_at(files->items[i], "/kind"), "file")) continue;
        LECTERN_TRY(lectern_read_file(scope, lectern_text(lectern_format("%s/%s", path, name->text)), &content));
        lectern_json *with = LECTERN_OBJECT_OF({"path", name}, {"content", content});
        lectern_add(resources, name->text, LECTERN_OBJECT_OF({"kind", lectern_text("dav.file")}, {"with", with}));
    }
    lectern_json *notes = LECTERN_LIST_OF(lectern_text("modes are not kept"));
    *conversion = LECTERN_OBJECT_OF({"resources", resources}, {"notes", notes});
    return NULL;
}

static const char any_fields[] = LECTERN_JSON({"description": "", "schema": {"type": "object"}});

static const lectern_kind probe = {
    .name = "probe",
    .manifest = any_fields,
    .check_declaration = check_probe,
    .plan = plan_probe,
    .apply = apply_probe,
};

static const lectern_kind tool = {
    .name = "tool",
    .manifest = any_fields,
    .inputs = LECTERN_JSON(["/text"]), .plan = plan_tool, .apply = apply_tool,
    };

lectern_lexicon lectern_define(void) {
    static const lectern_kind *const kinds[] = {&file, &probe, &tool, NULL};
    lectern_lexicon lexicon = define_example();
    lectern_json *more = lectern_literal(access);
    for (size_t i = 0; i < more->count; i++) lectern_add(lexicon.access, more->keys[i], more->items[i]);
    lexicon.kinds = kinds;
    lexicon.format = 2;
    lexicon.discover = discover;
    lexicon.converts = "a folder";
    lexicon.convert = convert;
    return lexicon;
}
