// Write a Lectern lexicon in C: define lectern_define, and a plan function for each kind.
//
// A function that can fail returns a problem, or null on success. Wherever a call takes a lectern_json, its
// unknown and sensitive parts are marked for you.
#ifndef LECTERN_H
#define LECTERN_H

#include <stdint.h>

#include "lectern_json.h"

// Returns from the calling function if there is a problem.
#define LECTERN_TRY(...)                                                                                               \
    do {                                                                                                               \
        lectern_problem *tried_ = (__VA_ARGS__);                                                                       \
        if (tried_) return tried_;                                                                                     \
    } while (0)

// The cases of these enums are in the order of wit/lexicon.wit, which explains them.
typedef enum {
    LECTERN_INVALID,
    LECTERN_FAILED,
    LECTERN_DENIED,
    LECTERN_MOVED,
    LECTERN_LOCKED,
    LECTERN_CANCELLED,
    LECTERN_NOT_SENT,
    LECTERN_OUTCOME_UNKNOWN,
} lectern_problem_kind;

typedef enum {
    LECTERN_KEEP,
    LECTERN_CREATE,
    LECTERN_UPDATE,
    LECTERN_REPLACE,
    LECTERN_DELETE,
    LECTERN_FORGET,
    LECTERN_ADOPT,
    LECTERN_MOVE,
    LECTERN_READ,
    LECTERN_RUN,
} lectern_action;

// Fails one resource. The field is a pointer such as "/mode", which the host underlines in the user's file.
typedef struct {
    lectern_problem_kind kind;
    const char *message, *field, *hint;
} lectern_problem;

lectern_problem *lectern_failed(const char *message);
// Says that the declaration is wrong. From apply, it also promises that nothing changed.
lectern_problem *lectern_invalid(const char *field, const char *message);

// A request to one of the manifest's endpoints, or one of its commands.
typedef struct {
    const char *endpoint, *method;
    // A list of whole segments, and two objects in which a list repeats its name.
    lectern_json *path, *query, *headers;
    // A text is sent as it is, and anything else as JSON.
    lectern_json *body;

    const char *command;
    // Objects by slot: texts, lists of them and flags; inputs like a body; and project files to stream as inputs.
    lectern_json *slots, *inputs, *project_paths;

    // For an effect: a list of further statuses that count as success, such as 404 for a delete.
    lectern_json *accept;
    // For an effect: the parts that the host fills from an earlier one's reply, as in {"/path/1": [0, "/id"]}.
    lectern_json *fill;
} lectern_call;

typedef struct {
    // The HTTP status or the exit code.
    int status;
    // The response body or standard output, and standard error, as texts.
    lectern_json *body, *errors;
    // An object with the first value of each header, by its name in lower case.
    lectern_json *headers;
} lectern_reply;

lectern_problem *lectern_reply_json(const lectern_reply *reply, lectern_json **document);
// The end of standard error, or else of the body, for an error message.
const char *lectern_complaint(const lectern_reply *reply);

// One changed thing. The host draws the difference between before and after.
typedef struct {
    const char *name;
    lectern_action action;
    lectern_json *before, *after;
    // A list of pointers to the parts of after that force a replacement.
    lectern_json *replaces;
    bool loses_data;
    // An object of kind-specific facts. The host draws group, previous, drift and note.
    lectern_json *details;
} lectern_entry;

// What a plan says about one resource. It starts as a keep.
typedef struct {
    lectern_action action;
    lectern_entry *entries;
    lectern_call *effects;
    size_t entry_count, effect_count;
    // What an apply is expected to leave behind. Sensitive parts of recorded are kept as digests.
    lectern_json *outputs, *recorded;
    // It depends on what a changing upstream leaves behind, so it may shrink or vanish.
    bool conditional;
    // A list of the real-world names held. Those from the kind's claims when absent.
    lectern_json *claims;
    // A digest of what else decides the desired state, never of live observations.
    const char *fingerprint;
    // Carried from plan to apply within one run; never shown, digested or stored.
    lectern_json *memo;
    // If set, why the resource cannot be planned until an upstream applies. Nothing else counts then.
    const char *hole;
} lectern_change;

// Adds a create, update or delete, as the two sides imply. It returns false, and adds nothing, if they agree.
bool lectern_between(lectern_change *change, const char *name, lectern_json *before, lectern_json *after);
void lectern_add_entry(lectern_change *change, lectern_entry entry);
void lectern_add_effect(lectern_change *change, lectern_call effect);

// One resource.
typedef struct {
    const char *address, *kind;
    bool is_deleting;
    // The declaration, what the last apply or checkpoint recorded, and what wit/options.schema.json describes.
    lectern_json *desired, *recorded, *options;
    // An object with stack, environment, lexicon and config.
    lectern_json *context;
    // For the functions of bindings/lexicon.h.
    int32_t handle;
    const void *approved;
} lectern_subject;

// A running command. Reading it holds up the batch, so mark the kind solo.
typedef struct {
    int32_t handle;
} lectern_child;

// Any status or exit code is a reply; a problem means that there was none.
lectern_problem *lectern_query(const lectern_subject *subject, lectern_call call, lectern_reply *reply);
// Makes read calls together. The problem is the first of any.
lectern_problem *lectern_query_all(const lectern_subject *subject, const lectern_call *calls, size_t count,
                                   lectern_reply *replies);
// Has the host carry out one approved effect.
lectern_problem *lectern_perform(const lectern_subject *subject, uint32_t effect, lectern_reply *reply);
// Performs the effects in order, and fails at the first that does not succeed. replies may be null.
lectern_problem *lectern_perform_all(const lectern_subject *subject, lectern_reply *replies);

// Like lectern_query and lectern_perform, for one long command.
lectern_problem *lectern_spawn(const lectern_subject *subject, lectern_call command, lectern_child *child);
lectern_problem *lectern_start(const lectern_subject *subject, uint32_t effect, lectern_child *child);
// The next piece of standard output; empty at its end.
lectern_problem *lectern_child_read(lectern_child child, lectern_json **piece);
// Waits for the end, and uses the child up. The reply's body is the output not yet read.
lectern_problem *lectern_child_wait(lectern_child child, lectern_reply *reply);

// A project file, which is absent if it does not exist.
lectern_problem *lectern_read_file(const lectern_subject *subject, const lectern_json *path, lectern_json **content);
// A project path and what may be read under it, down to depth levels unless that is negative: a list of objects
// with path, kind, mode, size, sha256 and link_target.
lectern_problem *lectern_walk(const lectern_subject *subject, const lectern_json *path, int depth, bool hash,
                              lectern_json **files);
// What a sensitive text becomes in recorded. It is unknown if the text is.
lectern_json *lectern_keyed_digest(const lectern_subject *subject, const lectern_json *text);
// Durably records what exists so far, such as the id that a create returned.
lectern_problem *lectern_checkpoint(const lectern_subject *subject, const lectern_json *recorded);
// Fails when the run is cancelled.
lectern_problem *lectern_wait(const lectern_subject *subject, uint32_t milliseconds, const char *reason);
void lectern_note(const lectern_subject *subject, const char *message);
void lectern_warn(const lectern_subject *subject, const char *message);

// A kind of resource. It needs a name, a manifest and plan.
typedef struct {
    const char *name;
    // Its entry in the manifest, as JSON: description, schema, outputs and so on.
    const char *manifest;
    // A JSON list of pointers to the fields that may be unknown. An unknown value in any other makes a hole.
    const char *inputs;
    // Refuses what the schema cannot, under `lectern validate` and before each plan, but never for a deletion.
    lectern_problem *(*check_declaration)(const lectern_subject *subject);
    // A list of the real-world names that the resource holds. Two holders conflict, and a name passed on is a move.
    lectern_json *(*claims)(const lectern_subject *subject);
    // A list of the project files and folders that decide the resource besides those it names, for --since.
    lectern_json *(*sources)(const lectern_subject *subject);
    // Observes, compares, and spells out every write.
    lectern_problem *(*plan)(const lectern_subject *subject, lectern_change *change);
    // By default, lectern_perform_all. The change has its action, effect_count, memo, outputs and recorded,
    // and the last two are reported as this leaves them.
    lectern_problem *(*apply)(const lectern_subject *subject, lectern_change *change);
    // Current outputs. By default those of a plan, provided that it has nothing to change.
    lectern_problem *(*outputs)(const lectern_subject *subject, lectern_json **outputs);
} lectern_kind;

typedef struct {
    const char *name, *version, *description;
    // Ends with a null pointer.
    const lectern_kind *const *kinds;
    // The access to ask for, as in wit/manifest.schema.json, and the schema of lexicons.NAME.config.
    lectern_json *access, *config;
    // Supports --prune: adds what the stack owns to a list, in an order safe to delete in. Each is an object with
    // kind, claim, declaration and recorded.
    lectern_problem *(*discover)(const lectern_subject *scope, lectern_json *owned);
    // Supports `lectern import` of what converts names. The conversion follows wit/conversion.schema.json.
    const char *converts;
    lectern_problem *(*convert)(const lectern_subject *scope, const char *path, lectern_json **conversion);
    // The manifest's: 1 by default, or 2 for what an older Lectern does not understand.
    int format;
} lectern_lexicon;

// The lexicon defines this.
lectern_lexicon lectern_define(void);

// These need no host, so unit tests can call them.
lectern_json *lectern_manifest(const lectern_lexicon *lexicon);
lectern_problem *lectern_inspect(const lectern_lexicon *lexicon, const lectern_subject *subject, lectern_json **claims,
                                 lectern_json **sources);
lectern_problem *lectern_plan(const lectern_lexicon *lexicon, const lectern_subject *subject, lectern_change *change);
lectern_problem *lectern_outputs(const lectern_lexicon *lexicon, const lectern_subject *subject,
                                 lectern_json **outputs);
lectern_problem *lectern_kind_of(const lectern_lexicon *lexicon, const lectern_subject *subject,
                                 const lectern_kind **kind);

#endif
