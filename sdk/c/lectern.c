// The parts of the library that need no host.
#include "lectern.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_COMPLAINT = 2000 };

lectern_problem *lectern_failed(const char *message) {
    lectern_problem *problem = lectern_allocate(1, sizeof *problem);
    *problem = (lectern_problem){.kind = LECTERN_FAILED, .message = message};
    return problem;
}

lectern_problem *lectern_invalid(const char *field, const char *message) {
    lectern_problem *problem = lectern_failed(message);
    problem->kind = LECTERN_INVALID;
    problem->field = field;
    return problem;
}

lectern_problem *lectern_reply_json(const lectern_reply *reply, lectern_json **document) {
    *document = reply->body ? lectern_parse(reply->body->text, reply->body->size) : NULL;
    return *document ? NULL : lectern_failed(lectern_format("the reply (status %d) is not JSON", reply->status));
}

const char *lectern_complaint(const lectern_reply *reply) {
    const lectern_json *outputs[] = {reply->errors, reply->body};
    for (size_t i = 0; i < 2; i++) {
        size_t end = outputs[i] ? outputs[i]->size : 0;
        while (end > 0 && isspace((unsigned char)outputs[i]->text[end - 1])) end--;
        size_t start = end > LONGEST_COMPLAINT ? end - LONGEST_COMPLAINT : 0;
        if (end > 0) return lectern_utf8(outputs[i]->text + start, end - start)->text;
    }
    return "(no output)";
}

static void *grown(void *items, size_t count, size_t size) {
    void *more = realloc(items, (count + 1) * size);
    if (!more) abort();
    return more;
}

void lectern_add_entry(lectern_change *change, lectern_entry entry) {
    change->entries = grown(change->entries, change->entry_count, sizeof entry);
    change->entries[change->entry_count++] = entry;
}

void lectern_add_effect(lectern_change *change, lectern_call effect) {
    change->effects = grown(change->effects, change->effect_count, sizeof effect);
    change->effects[change->effect_count++] = effect;
}

bool lectern_between(lectern_change *change, const char *name, lectern_json *before, lectern_json *after) {
    if (lectern_equal(before, after)) return false;
    lectern_action action = !before ? LECTERN_CREATE : !after ? LECTERN_DELETE : LECTERN_UPDATE;
    change->action = change->action == LECTERN_KEEP || change->action == action ? action : LECTERN_UPDATE;
    lectern_add_entry(change, (lectern_entry){.name = name, .action = action, .before = before, .after = after});
    return true;
}

lectern_json *lectern_manifest(const lectern_lexicon *lexicon) {
    lectern_json *kinds = lectern_object(NULL, 0);
    for (const lectern_kind *const *kind = lexicon->kinds; *kind; kind++) {
        lectern_add(kinds, (*kind)->name, lectern_literal((*kind)->manifest));
    }
    return LECTERN_OBJECT_OF(
        {"format", lectern_integer(lexicon->format ? lexicon->format : 1)}, {"name", lectern_text(lexicon->name)},
        {"version", lectern_text(lexicon->version)}, {"description", lectern_text(lexicon->description)},
        {"kinds", kinds}, {"access", lexicon->access}, {"config", lexicon->config},
        {"discovers", lectern_bool(lexicon->discover != NULL)}, {"converts", lectern_text(lexicon->converts)});
}

lectern_problem *lectern_kind_of(const lectern_lexicon *lexicon, const lectern_subject *subject,
                                 const lectern_kind **kind) {
    for (const lectern_kind *const *each = lexicon->kinds; *each; each++) {
        *kind = *each;
        if (strcmp((*each)->name, subject->kind) == 0) return NULL;
    }
    return lectern_invalid(NULL, lectern_format("this lexicon has no kind `%s`", subject->kind));
}

// The pointer to an unknown value that lies in no input.
static const char *awaited_at(const lectern_json *part, const char *at, const lectern_json *inputs) {
    for (size_t i = 0; i < inputs->count; i++) {
        if (lectern_is(inputs->items[i], at)) return NULL;
    }
    for (size_t i = 0; i < part->count; i++) {
        const char *key = part->keys[i] ? part->keys[i] : lectern_format("%zu", i);
        const char *found = awaited_at(part->items[i], lectern_pointer(at, key), inputs);
        if (found) return found;
    }
    return part->unknown ? at : NULL;
}

// Why the kind's functions cannot be called yet, if so.
static const char *hole_in(const lectern_kind *kind, const lectern_subject *subject) {
    if (lectern_is_known(subject->desired)) return NULL;
    const char *at = awaited_at(subject->desired, "", lectern_literal(kind->inputs ? kind->inputs : "[]"));
    if (!at) return NULL;
    char *reason = lectern_format("not known until an upstream applies: `%s`", *at ? at + 1 : at);
    for (char *slash = strchr(reason, '/'); slash; slash = strchr(slash, '/')) *slash = '.';
    return reason;
}

lectern_problem *lectern_inspect(const lectern_lexicon *lexicon, const lectern_subject *subject, lectern_json **claims,
                                 lectern_json **sources) {
    const lectern_kind *kind = NULL;
    *claims = *sources = NULL;
    LECTERN_TRY(lectern_kind_of(lexicon, subject, &kind));
    if (hole_in(kind, subject)) return NULL;
    // At other times the host needs the claims even of a declaration that is at fault, to spare what it names.
    if (kind->check_declaration && lectern_is(lectern_at(subject->options, "/validating"), "true")) {
        LECTERN_TRY(kind->check_declaration(subject));
    }
    if (kind->claims) *claims = kind->claims(subject);
    if (kind->sources) *sources = kind->sources(subject);
    return NULL;
}

lectern_problem *lectern_plan(const lectern_lexicon *lexicon, const lectern_subject *subject, lectern_change *change) {
    const lectern_kind *kind = NULL;
    LECTERN_TRY(lectern_kind_of(lexicon, subject, &kind));
    *change = (lectern_change){.hole = hole_in(kind, subject)};
    if (change->hole) return NULL;
    if (kind->check_declaration && !subject->is_deleting) LECTERN_TRY(kind->check_declaration(subject));
    LECTERN_TRY(kind->plan(subject, change));
    if (kind->claims && !change->claims) change->claims = kind->claims(subject);
    return NULL;
}

lectern_problem *lectern_outputs(const lectern_lexicon *lexicon, const lectern_subject *subject,
                                 lectern_json **outputs) {
    const lectern_kind *kind = NULL;
    LECTERN_TRY(lectern_kind_of(lexicon, subject, &kind));
    if (kind->outputs && !hole_in(kind, subject)) return kind->outputs(subject, outputs);
    lectern_change change;
    LECTERN_TRY(lectern_plan(lexicon, subject, &change));
    *outputs = !change.hole && change.action == LECTERN_KEEP ? change.outputs : lectern_unknown();
    return NULL;
}
