//! Whether an object is ready, going by its status.

use lectern_sdk::Json;

use crate::api::{items, text};
use crate::id::Id;

#[derive(Debug, PartialEq)]
pub enum Readiness {
    Ready,
    /// Not yet, and why.
    Pending(String),
    /// Waiting longer will not help.
    Failed(String),
}

use Readiness::{Failed, Pending, Ready};

/// `awaited` names a condition that replaces the rule for its kind.
pub fn judge(id: &Id, live: &Json, awaited: Option<&str>) -> Readiness {
    let object = Status { live, status: &live["status"], spec: &live["spec"] };
    if !live["metadata"]["deletionTimestamp"].is_null() {
        return Failed("it is being deleted".into());
    }
    let is_workload = id.group == "apps" && id.kind != "ControllerRevision";
    // Until then, the status describes the object as it was before this change.
    if object.is_stale(object.status) || (is_workload && object.status["observedGeneration"].is_null()) {
        return Pending("its controller has not seen this change yet".into());
    }
    match (awaited, id.full_kind().as_str()) {
        (Some(condition), _) => object.has(condition),
        (_, "Deployment.apps") => object.deployment(),
        (_, "StatefulSet.apps") => object.stateful_set(),
        (_, "DaemonSet.apps") => object.daemon_set(),
        (_, "ReplicaSet.apps" | "ReplicationController") => {
            object.reaches(object.replicas(), &[("availableReplicas", "available")])
        }
        (_, "Job.batch") => object.job(),
        (_, "Pod") => object.pod(),
        (_, "PersistentVolumeClaim") if object.status["phase"] != "Bound" => {
            Pending("it is not bound to a volume".into())
        }
        (_, "Service")
            if object.spec["type"] == "LoadBalancer" && items(&object.status["loadBalancer"]["ingress"]).is_empty() =>
        {
            Pending("its load balancer has no address".into())
        }
        (_, "APIService.apiregistration.k8s.io") => object.has("Available"),
        _ if id.is_definition() => {
            object.failure("NamesAccepted", "False").unwrap_or_else(|| object.has("Established"))
        }
        _ => object.by_convention(),
    }
}

/// Whether a definition lists a `Ready` condition among its columns, and so promises one.
pub fn promises_ready(definition: &Json, version: &str) -> bool {
    let versions = items(&definition["spec"]["versions"]).iter().filter(|it| it["name"] == version);
    let mut paths = versions.flat_map(|it| items(&it["additionalPrinterColumns"])).map(|it| text(&it["jsonPath"]));
    paths.any(|path| path.replace('\'', "\"").replace(' ', "").contains(r#"conditions[?(@.type=="Ready")]"#))
}

/// What a pod's containers are stuck on, such as an image that cannot be pulled.
pub fn pod_trouble(pod: &Json) -> Option<String> {
    let status = &pod["status"];
    let containers = items(&status["initContainerStatuses"]).iter().chain(items(&status["containerStatuses"]));
    let mut waiting = containers.filter(|container| container["state"]["waiting"].is_object());
    let stuck = waiting.next().map(|it| format!("container {}: {}", text(&it["name"]), cause(&it["state"]["waiting"])));
    let unscheduled =
        items(&status["conditions"]).iter().find(|it| it["type"] == "PodScheduled" && it["status"] == "False");
    stuck.or_else(|| unscheduled.map(cause))
}

/// Why an object that is being deleted is still there.
pub fn why_it_stays(live: &Json) -> String {
    let finalizers = items(&live["metadata"]["finalizers"]).iter().chain(items(&live["spec"]["finalizers"]));
    let mut reasons: Vec<_> = finalizers.map(|name| format!("the finalizer `{}` holds it", text(name))).collect();
    if live["kind"] == "Namespace" {
        let conditions = items(&live["status"]["conditions"]).iter().filter(|it| it["status"] == "True");
        reasons.extend(conditions.map(|condition| text(&condition["message"]).into()));
    }
    if reasons.is_empty() { "it is still shutting down".into() } else { reasons.join("; ") }
}

fn cause(condition: &Json) -> String {
    let parts = [&condition["reason"], &condition["message"]].map(text);
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")
}

fn describe(condition: &Json) -> String {
    let state = format!("`{}` is {}", text(&condition["type"]), text(&condition["status"]));
    match cause(condition) {
        cause if cause.is_empty() => state,
        cause => format!("{state} ({cause})"),
    }
}

struct Status<'a> {
    live: &'a Json,
    status: &'a Json,
    spec: &'a Json,
}

impl Status<'_> {
    fn is_stale(&self, part: &Json) -> bool {
        let seen = part["observedGeneration"].as_i64().zip(self.live["metadata"]["generation"].as_i64());
        seen.is_some_and(|(seen, current)| seen < current)
    }

    fn condition(&self, name: &str) -> Option<&Json> {
        items(&self.status["conditions"]).iter().find(|condition| condition["type"] == name)
    }

    fn has(&self, name: &str) -> Readiness {
        match self.condition(name) {
            None => Pending(format!("it has no `{name}` condition yet")),
            Some(condition) if self.is_stale(condition) => Pending(format!("its `{name}` is from before this change")),
            Some(condition) if condition["status"] == "True" => Ready,
            Some(condition) => Pending(describe(condition)),
        }
    }

    fn failure(&self, name: &str, status: &str) -> Option<Readiness> {
        self.condition(name).filter(|it| it["status"] == status && !self.is_stale(it)).map(|it| Failed(describe(it)))
    }

    fn count(&self, field: &str) -> i64 {
        self.status[field].as_i64().unwrap_or(0)
    }

    fn replicas(&self) -> i64 {
        self.spec["replicas"].as_i64().unwrap_or(1)
    }

    fn reaches(&self, wanted: i64, counts: &[(&str, &str)]) -> Readiness {
        let Some((field, word)) = counts.iter().find(|(field, _)| self.count(field) < wanted) else { return Ready };
        let obstacle = self.condition("ReplicaFailure").map(|it| format!("; {}", cause(it))).unwrap_or_default();
        Pending(format!("{} of {wanted} replicas are {word}{obstacle}", self.count(field)))
    }

    fn deployment(&self) -> Readiness {
        let old = self.count("replicas") - self.count("updatedReplicas");
        match self.condition("Progressing") {
            _ if self.spec["paused"] == true => Ready,
            Some(condition) if condition["reason"] == "ProgressDeadlineExceeded" => Failed(cause(condition)),
            // The old ones count as available too.
            _ if old > 0 => Pending(format!("{old} old replicas have yet to be replaced")),
            _ => self.reaches(self.replicas(), &[("updatedReplicas", "updated"), ("availableReplicas", "available")]),
        }
    }

    fn stateful_set(&self) -> Readiness {
        let strategy = &self.spec["updateStrategy"];
        let held_back = strategy["rollingUpdate"]["partition"].as_i64().unwrap_or(0);
        let due = if strategy["type"] == "OnDelete" { 0 } else { self.replicas() - held_back };
        match self.reaches(due, &[("updatedReplicas", "updated")]) {
            Ready => self.reaches(self.replicas(), &[("availableReplicas", "available")]),
            pending => pending,
        }
    }

    fn daemon_set(&self) -> Readiness {
        let counts = [("updatedNumberScheduled", "updated"), ("numberAvailable", "available")];
        let is_manual = self.spec["updateStrategy"]["type"] == "OnDelete";
        self.reaches(self.count("desiredNumberScheduled"), &counts[usize::from(is_manual)..])
    }

    fn job(&self) -> Readiness {
        match self.failure("Failed", "True") {
            Some(failed) => failed,
            None if self.spec["suspend"] == true || self.has("Complete") == Ready => Ready,
            None => Pending(format!(
                "it has not finished; {} pods run, and {} failed",
                self.count("active"),
                self.count("failed")
            )),
        }
    }

    fn pod(&self) -> Readiness {
        match (text(&self.status["phase"]), self.has("Ready")) {
            ("Succeeded", _) => Ready,
            ("Failed", _) => Failed(format!("it has failed. {}", cause(self.status)).trim_end().into()),
            (_, Pending(reason)) => Pending(pod_trouble(self.live).unwrap_or(reason)),
            (_, readiness) => readiness,
        }
    }

    fn by_convention(&self) -> Readiness {
        match (self.failure("Stalled", "True"), self.condition("Reconciling"), self.condition("Ready")) {
            (Some(failed), ..) => failed,
            (_, Some(reconciling), _) if reconciling["status"] == "True" => Pending(describe(reconciling)),
            (.., Some(_)) => self.has("Ready"),
            _ => Ready,
        }
    }
}

#[cfg(test)]
mod tests {
    use lectern_sdk::json;

    use super::*;

    fn verdict(full_kind: &str, spec: Json, status: Json) -> &'static str {
        let (kind, group) = full_kind.split_once('.').unwrap_or((full_kind, ""));
        let id = Id { group: group.into(), kind: kind.into(), namespace: None, name: "it".into() };
        match judge(&id, &json!({"metadata": {"generation": 2}, "spec": spec, "status": status}), None) {
            Ready => "ready",
            Pending(_) => "pending",
            Failed(_) => "failed",
        }
    }

    #[test]
    fn a_rollout_is_ready_only_once_the_new_replicas_are() {
        let status = |seen: u8, all: u8, updated: u8, available: u8| json!({"observedGeneration": seen, "replicas": all, "updatedReplicas": updated, "availableReplicas": available});
        for kind in ["Deployment.apps", "StatefulSet.apps"] {
            let verdict = |status| verdict(kind, json!({"replicas": 2}), status);
            assert_eq!(verdict(status(2, 2, 2, 2)), "ready");
            for unready in [json!({}), status(1, 2, 2, 2), status(2, 2, 1, 2), status(2, 2, 2, 1)] {
                assert_eq!(verdict(unready), "pending");
            }
        }
        assert_eq!(verdict("Deployment.apps", json!({"replicas": 2}), status(2, 3, 2, 2)), "pending");
        let partitioned = json!({"replicas": 2, "updateStrategy": {"rollingUpdate": {"partition": 1}}});
        assert_eq!(verdict("StatefulSet.apps", partitioned, status(2, 2, 1, 2)), "ready");
        let daemons = |updated: u8| json!({"observedGeneration": 2, "desiredNumberScheduled": 3, "updatedNumberScheduled": updated, "numberAvailable": 3});
        assert_eq!([2, 3].map(|updated| verdict("DaemonSet.apps", json!({}), daemons(updated))), ["pending", "ready"]);
    }

    #[test]
    fn conditions_count_only_for_the_current_generation() {
        let with = |name: &str, status: &str, seen: u8| json!({"conditions": [{"type": name, "status": status, "observedGeneration": seen}]});
        for (kind, status, expected) in [
            ("Widget.example.com", json!({}), "ready"),
            ("Widget.example.com", with("Ready", "True", 2), "ready"),
            ("Widget.example.com", with("Ready", "True", 1), "pending"),
            ("Widget.example.com", with("Ready", "False", 2), "pending"),
            ("Widget.example.com", with("Stalled", "True", 2), "failed"),
            ("Job.batch", json!({}), "pending"),
            ("Job.batch", with("Complete", "True", 2), "ready"),
            ("Job.batch", with("Failed", "True", 2), "failed"),
            ("Pod", json!({"phase": "Running"}), "pending"),
            ("Pod", json!({"phase": "Failed"}), "failed"),
            ("PersistentVolumeClaim", json!({"phase": "Pending"}), "pending"),
        ] {
            assert_eq!(verdict(kind, json!({}), status.clone()), expected, "{kind} with {status}");
        }
    }
}
