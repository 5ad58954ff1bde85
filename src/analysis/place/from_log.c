// Placement from the runs of a log, with or without the model.
#include <inttypes.h>
#include <string.h>

#include "analysis/place/inquest.h"

#define ANDROID_CPU "nnapi-reference"

static bool is_named(const ob_log_delegate *delegate, const char *name) {
  return delegate && strcmp(delegate->name, name) == 0;
}

// A delegate is offered the whole graph unless an earlier one took some. Delegates' nodes are
// numbered after the model's.
static int64_t count_nodes(const ob_log_run *run) {
  int64_t most = -1;
  bool is_sure = true;
  for (const ob_log_delegate *one = run->delegates; one < run->delegates + run->delegate_count;
       one++) {
    if (one->offered > most) most = one->offered;
    is_sure &= one->offered >= 0 || one->extent <= OB_EXTENT_NONE;
  }
  if (most >= 0 && is_sure) return most;
  if (!run->has_all_rows) return -1;
  for (size_t i = 0; i < run->row_count; i++)
    if (ob_log_delegate_of_type(run->rows[i].type)) return run->rows[i].index;
  return (int64_t)run->row_count;
}

// Why the run can't be of this model, or NULL. Files get renamed, so a name counts only if another
// run has the right one.
static const char *find_mismatch(const ob_log_run *run, const ob_place_subject *subject,
                                 bool is_name_in_log, ob_arena *arena) {
  const ob_graph *graph = &subject->model->graphs[subject->graph];
  int64_t nodes = count_nodes(run);
  if (nodes >= 0 && nodes != (int64_t)graph->node_count)
    return ob_arena_format(arena, "it has %" PRId64 " nodes, and the model %zu", nodes,
                           graph->node_count);
  const ob_log_delegate *asked = ob_log_main_delegate(run);
  if (asked && asked->delegated > (int64_t)graph->node_count) return "it has more nodes";
  for (const ob_log_row *row = run->rows; row < run->rows + run->row_count; row++)
    if (!ob_log_delegate_of_type(row->type) &&
        (row->index >= (int64_t)graph->node_count ||
         strcasecmp(row->type, graph->nodes[row->index].op) != 0))
      return ob_arena_format(arena, "its node %" PRId64 " is %s", row->index, row->type);
  if (is_name_in_log && run->model && strcmp(basename(run->model), basename(subject->path)) != 0)
    return "it has another name";
  return NULL;
}

static void take_rows(ob_inquest *inquest, const ob_log_run *run, const ob_log_delegate *asked) {
  ob_placement *placement = inquest->placement;
  if (!inquest->model) {
    placement->ops = OB_NEW(inquest->arena, ob_node_place, run->row_count);
    inquest->beliefs = OB_NEW(inquest->arena, ob_belief, run->row_count);
  }
  int64_t on_cpu = 0;
  bool is_alone = true;
  for (size_t i = 0; i < run->delegate_count; i++)
    is_alone &= &run->delegates[i] == asked || run->delegates[i].extent <= OB_EXTENT_NONE;
  for (const ob_log_row *row = run->rows; row < run->rows + run->row_count; row++) {
    if (ob_log_delegate_of_type(row->type)) continue;
    size_t op = inquest->model ? (size_t)row->index : placement->op_count++;
    if (!inquest->model)
      placement->ops[op] = (ob_node_place){placement->graph, (int32_t)row->index, row->type};
    inquest->beliefs[op].seen = OB_WHERE_CPU;
    on_cpu++;
  }
  if (!asked || !run->has_all_rows || !is_alone || placement->nodes < on_cpu) return;
  if (placement->delegated < 0) placement->delegated = placement->nodes - on_cpu;
  for (size_t op = 0; op < placement->op_count && placement->delegated == placement->nodes - on_cpu;
       op++)
    if (!inquest->beliefs[op].seen) inquest->beliefs[op].seen = OB_WHERE_DELEGATE;
}

static void take_counts(ob_inquest *inquest, const ob_log_run *run, const ob_log_delegate *asked) {
  ob_placement *placement = inquest->placement;
  placement->nodes = inquest->model ? (int64_t)placement->op_count : count_nodes(run);
  placement->delegated = asked ? asked->delegated : 0;
  placement->partitions = asked ? asked->partitions : 0;
  if (!asked) return;
  inquest->extent = asked->extent;
  if (asked->extent == OB_EXTENT_ALL && placement->nodes >= 0)
    placement->delegated = placement->nodes;
  // The runtime prints nothing for a delegate that takes nothing. That shows if it prints for
  // another.
  for (size_t i = 0; !asked->extent && i < run->delegate_count; i++)
    if (run->delegates[i].subsets >= 0) placement->delegated = placement->partitions = 0;
}

static void choose_rules(ob_inquest *inquest, const ob_log_run *run, const ob_log_delegate *asked,
                         const ob_rules *given) {
  ob_rules rules = ob_rules_for_log(asked->name);
  bool is_given =
      given->delegate && (given->delegate == rules.delegate ||
                          (strstr(given->delegate->log_name, "GPU") && strstr(asked->name, "GPU")));
  if (is_given) rules = *given;
  if (rules.delegate && rules.delegate->has_driver && run->is_benchmark) rules.max_partitions = 0;
  if (run->max_partitions > 0) rules.max_partitions = (size_t)run->max_partitions;
  ob_inquest_apply_rules(inquest, &rules);
  // Drivers are listed only from API 29.
  if (!is_given) ob_inquest_fit_level(inquest, run->drivers ? 29 : 0);
}

// Those that could have taken nodes, or NULL.
static const char *vendor_drivers(const ob_log_run *run, ob_arena *arena) {
  if (run->chosen_driver)
    return strcmp(run->chosen_driver, ANDROID_CPU) == 0 ? NULL : run->chosen_driver;
  ob_buffer names = {0};
  char *rest = ob_arena_format(arena, "%s", run->drivers ? run->drivers : "");
  for (char *name; (name = strsep(&rest, ", "));)
    if (*name && strcmp(name, ANDROID_CPU) != 0)
      ob_buffer_printf(&names, "%s%s", names.size ? ", " : "", name);
  return names.size ? ob_buffer_finish(&names, arena) : NULL;
}

static const char *driver_remedy(const ob_inquest *inquest, const ob_log_run *run) {
  return OB_TELL(inquest,
                 "try %sa model quantised fully to 8 bits, or the GPU; with "
                 "--nnapi_accelerator_name=" ANDROID_CPU
                 " the driver is left out, which shows what the rules alone refuse",
                 run->allows_fp16 > 0 ? "" : "--nnapi_allow_fp16=true (setAllowFp16 in an app), ");
}

static bool rules_refuse_all(const ob_inquest *inquest) {
  const ob_placement *placement = inquest->placement;
  for (size_t op = 0; op < placement->op_count; op++)
    if (!inquest->beliefs[op].objection.reason && !inquest->beliefs[op].is_unpacker) return false;
  return placement->op_count && (int64_t)placement->op_count == placement->nodes;
}

static void blame_driver(ob_inquest *inquest, const ob_log_run *run) {
  const ob_placement *placement = inquest->placement;
  bool has_fp16_weights = false, are_ops_known = run->has_all_rows;
  for (size_t op = 0; op < placement->op_count; op++) {
    has_fp16_weights |= strcmp(placement->ops[op].op, "DEQUANTIZE") == 0;
    are_ops_known &= !inquest->beliefs[op].objection.reason;
  }
  const char *message = OB_TELL(
      inquest,
      "%s is there%s and no error was logged, so it must have refused %s; drivers don't say why",
      inquest->driver, are_ops_known ? ", NNAPI has all these ops," : "",
      has_fp16_weights ? "a node at least, which with fp16 weights drops all" : "every node");
  ob_finding *finding =
      ob_inquest_settle(inquest, &ob_cause_driver_refused, OB_LIKELY, OB_FROM_LOG, message);
  finding->remedy = inquest->driver_remedy;
  ob_finding_also_fits(finding, &ob_cause_unsupported_op);
}

static void hear_nnapi(ob_inquest *inquest, const ob_log_run *run) {
  static const char use_another[] = "use XNNPACK or the GPU on this device";
  ob_placement *placement = inquest->placement;
  const char *vendors = vendor_drivers(run, inquest->arena);
  bool took_none = placement->delegated == 0,
       has_only_cpu = run->drivers && !vendors && !run->chosen_driver;
  if (vendors)
    inquest->driver =
        OB_TELL(inquest, strchr(vendors, ',') ? "each driver (%s)" : "the driver %s", vendors);
  inquest->driver_remedy = driver_remedy(inquest, run);
  if (has_only_cpu) {
    if (inquest->extent > OB_EXTENT_NONE)
      placement->summary = "NNAPI took nodes only to run them on Android's own CPU code";
    ob_inquest_settle(inquest, &ob_cause_no_accelerator, OB_PROVEN, OB_FROM_LOG,
                      "the only NNAPI device is " ANDROID_CPU ", Android's own CPU code")
        ->remedy = use_another;
  } else if (took_none && run->driver_error) {
    ob_inquest_settle(inquest, &ob_cause_driver_refused, OB_LIKELY, OB_FROM_LOG,
                      OB_TELL(inquest, "%s gave an error, which undid the delegate: \"%s\"",
                              inquest->driver, run->driver_error))
        ->remedy = inquest->driver_remedy;
  } else if (took_none && !rules_refuse_all(inquest) && !run->drivers && !vendors) {
    ob_finding *finding = ob_inquest_settle(
        inquest, &ob_cause_no_accelerator, OB_LIKELY, OB_FROM_LOG,
        "the log names no NNAPI driver; either there is none, or it refused every node");
    finding->remedy = "benchmark_model --use_nnapi=true lists the drivers, from Android 10; "
                      "without one, use XNNPACK or the GPU";
    ob_finding_also_fits(finding, &ob_cause_driver_refused);
  } else if (took_none && !rules_refuse_all(inquest) && !inquest->model && vendors) {
    blame_driver(inquest, run);
  } else if (!took_none && (run->chosen_driver ? !vendors : run->disables_cpu == 0)) {
    ob_inquest_find(inquest, NULL, OB_UNKNOWN, OB_FROM_LOG,
                    OB_TELL(inquest,
                            "delegated nodes %s on " ANDROID_CPU ", Android's own CPU code",
                            run->chosen_driver ? "ran" : "may have run"))
        ->remedy = "name a vendor's driver with --nnapi_accelerator_name";
  }
}

static void hear_failure(ob_inquest *inquest, const ob_log_run *run) {
  static const char *const absences[] = {"Can not open OpenCL",
                                         "OpenCL library not loaded",
                                         "eglInitialize",
                                         "eglGetDisplay",
                                         "No GPU",
                                         "OpenGL ES 3.1",
                                         "clGetPlatformIDs"};
  bool is_absent = false;
  for (size_t i = 0; run->failure && i < OB_COUNT(absences); i++)
    is_absent |= strstr(run->failure, absences[i]) != NULL;
  ob_finding *finding =
      ob_inquest_settle(inquest, is_absent ? &ob_cause_no_accelerator : &ob_cause_backend_error,
                        is_absent ? OB_LIKELY : OB_PROVEN, OB_FROM_LOG,
                        run->failure ? OB_TELL(inquest, "\"%s\"", run->failure)
                                     : "the delegate failed while it was applied, and was undone");
  if (!is_absent)
    finding->remedy = run->failure ? "change what the message names, or use another backend"
                                   : "the lines before the failure may say why";
}

static void note_circumstances(ob_inquest *inquest, const ob_log_run *run,
                               const ob_log_delegate *asked) {
  for (const ob_log_delegate *other = run->delegates; other < run->delegates + run->delegate_count;
       other++) {
    bool is_on_cpu = ob_log_is_on_cpu(other->name);
    if (other == asked || (other->extent <= OB_EXTENT_NONE && is_on_cpu)) continue;
    const char *share = other->delegated >= 0 ? OB_TELL(inquest, "%" PRId64, other->delegated)
                        : other->extent       ? "some"
                                              : "perhaps some";
    ob_inquest_find(inquest, NULL, OB_UNKNOWN, OB_FROM_LOG,
                    OB_TELL(inquest, "%s%s took %s of the other nodes", other->name,
                            is_on_cpu ? ", on the CPU," : "", share));
  }
  const char *error = run->driver_error ? run->driver_error : run->failure;
  if (error && !inquest->is_settled)
    ob_inquest_find(inquest, &ob_cause_backend_error, OB_PROVEN, OB_FROM_LOG,
                    OB_TELL(inquest, "the delegate gave an error: \"%s\"", error))
        ->remedy = "change what the message names, or use another backend";
  if (run->ignored_flags)
    ob_inquest_find(inquest, NULL, OB_UNKNOWN, OB_FROM_LOG,
                    OB_TELL(inquest, "the tool ignored %s", run->ignored_flags))
        ->remedy = "check the spelling";
  if (run->missing_op)
    ob_inquest_find(inquest, NULL, OB_UNKNOWN, OB_FROM_LOG,
                    OB_TELL(inquest, "the runtime lacks a kernel: \"%s\"", run->missing_op))
        ->remedy = "use a runtime that has the op, or convert the model without it";
  else if (run->has_failed)
    ob_inquest_find(inquest, NULL, OB_UNKNOWN, OB_FROM_LOG, "the benchmark stopped with an error");
}

static void hear_run(ob_inquest *inquest, const ob_log_run *run, const ob_log_delegate *asked,
                     const ob_rules *rules) {
  ob_placement *placement = inquest->placement;
  inquest->is_accelerator = asked && !ob_log_is_on_cpu(asked->name);
  take_counts(inquest, run, asked);
  take_rows(inquest, run, asked);
  if (!asked) {
    placement->summary = "no delegate was applied";
    inquest->is_settled = true;
    return;
  }
  choose_rules(inquest, run, asked, rules);
  ob_inquest_hear(inquest, run);
  if (!inquest->is_settled && is_named(asked, "NNAPI")) hear_nnapi(inquest, run);
  if (!inquest->is_settled &&
      (asked->has_failed ||
       (run->failure && asked->extent <= OB_EXTENT_NONE && run->times.average < 0)))
    hear_failure(inquest, run);
  if (inquest->is_settled || placement->delegated > 0 || asked->extent > OB_EXTENT_NONE) return;
  if (placement->delegated < 0)
    ob_inquest_find(inquest, NULL, OB_UNKNOWN, OB_FROM_LOG,
                    "the log has no line that says so; the runtime prints none when a delegate "
                    "takes nothing, and some builds never do")
        ->remedy =
        "run benchmark_model with --enable_op_profiling=true, and keep its stdout and stderr";
  else if (placement->nodes < 0 && !inquest->findings.size)
    ob_inquest_find(inquest, &ob_cause_unsupported_op, OB_LIKELY, OB_FROM_LOG,
                    "the log gives no reason")
        ->remedy = "name the model too, so that the rules can be checked";
}

ob_error *ob_place_log(const ob_log *log, const ob_place_subject *subject, const ob_rules *rules,
                       ob_arena *arena, ob_placement **out_runs) {
  if (subject->model) OB_TRY(ob_rules_check_model(&ob_delegate_nnapi, subject->model));
  bool is_name_in_log = false;
  for (size_t i = 0; i < log->run_count && subject->path; i++)
    is_name_in_log |=
        log->runs[i].model && strcmp(basename(log->runs[i].model), basename(subject->path)) == 0;
  *out_runs = OB_NEW(arena, ob_placement, log->run_count);
  for (size_t i = 0; i < log->run_count; i++) {
    const ob_log_run *run = &log->runs[i];
    const ob_log_delegate *asked = ob_log_main_delegate(run);
    const char *mismatch =
        subject->model ? find_mismatch(run, subject, is_name_in_log, arena) : NULL;
    ob_placement *placement = &(*out_runs)[i];
    ob_inquest inquest =
        ob_inquest_open(mismatch ? &(ob_place_subject){0} : subject, false,
                        asked ? asked->name : "CPU", OB_FROM_LOG, arena, placement);
    if (run->model) placement->model = run->model;
    placement->device = run->device;
    placement->line = run->line;
    placement->times = &run->times;
    placement->drivers = run->drivers;
    hear_run(&inquest, run, asked, rules);
    note_circumstances(&inquest, run, asked);
    if (mismatch)
      ob_inquest_find(
          &inquest, NULL, OB_UNKNOWN, OB_FROM_LOG,
          ob_arena_format(arena, "this run is of another model (%s), so the model was not used",
                          mismatch));
    ob_inquest_conclude(&inquest);
  }
  return NULL;
}
