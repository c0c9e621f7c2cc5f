#!/usr/bin/env bash
# A no-op plan of 20 roots in chains of four, confined and not, against Terragrunt and bare tofu; then one
# root of 5,000 instances under the default memory cap. Needs $LECTERN, tofu, terragrunt, hyperfine and python3.
set -euo pipefail
: "${LECTERN:?set LECTERN to the lectern binary}"

chains=5 instances=5000 turns=10 pairs=10
[ -z "${QUICK:-}" ] || chains=1 instances=50 turns=1 pairs=1

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
export LECTERN_CACHE_DIR=$scratch/cache TF_CLI_CONFIG_FILE=$scratch/cli.tfrc TF_IN_AUTOMATION=1 CHECKPOINT_DISABLE=1
export TG_TF_PATH=tofu TG_NON_INTERACTIVE=true
touch cli.tfrc

quietly() {
  "$@" >"$scratch/log" 2>&1 || { cat "$scratch/log" >&2; return 1; }
}

write_root() {
  mkdir -p "$1"
  cat >"$1/main.tf" <<'HCL'
variable "in" { type = string }
resource "terraform_data" "item" {
  count = 5
  input = "${var.in}-${count.index}"
}
output "out" { value = terraform_data.item[0].output }
HCL
}

mkdir lectern
printf 'stack: bench\nlexicons:\n  terraform: { config: { binary: tofu } }\nresources:\n' >lectern/lectern.yaml
for chain in $(seq "$chains"); do
  upstream='' value=start
  for link in 1 2 3 4; do
    root=c${chain}r$link
    for tool in lectern terragrunt bare; do write_root "$tool/$root"; done
    if [ -z "$upstream" ]; then
      input=start
      echo 'inputs = { in = "start" }' >"terragrunt/$root/terragrunt.hcl"
    else
      input="\${{ $upstream.out }}"
      printf 'dependency "up" {\n  config_path = "../%s"\n}\ninputs = { in = dependency.up.outputs.out }\n' \
        "$upstream" >"terragrunt/$root/terragrunt.hcl"
    fi
    echo "  $root: { kind: terraform.root, with: { dir: $root, vars: { in: '$input' } } }" >>lectern/lectern.yaml
    echo "in = \"$value\"" >"bare/$root/terraform.tfvars"
    quietly tofu -chdir="bare/$root" apply -auto-approve
    upstream=$root value=$value-0
  done
done
cp -r lectern confined
sed -i 's/binary: tofu }/&, confine: true/' confined/lectern.yaml
quietly "$LECTERN" -C lectern apply --yes
quietly "$LECTERN" -C confined apply --yes
quietly terragrunt --working-dir terragrunt run --all apply

# With its detailed exit code, each command fails unless its plan is empty. They take turns, so that a slow spell of the
# machine falls on all of them. Lectern's two plans differ by little, so they are run more often.
for turn in $(seq "$turns"); do
  for pair in $(seq "$pairs"); do
    hyperfine --style none --warmup $((pair == 1)) --runs 1 --export-json "times-$turn-$pair.json" \
      -n lectern "'$LECTERN' -C lectern plan --detailed-exitcode" \
      -n confined "'$LECTERN' -C confined plan --detailed-exitcode"
  done
  hyperfine --style none --warmup 1 --runs 2 --export-json "times-$turn.json" \
    -n terragrunt "terragrunt --working-dir terragrunt run --all -- plan -detailed-exitcode" \
    -n bare "ls bare | xargs -P $(nproc) -I {} tofu -chdir=bare/{} plan -input=false -detailed-exitcode"
done
python3 - "$((chains * 4))" "$(nproc)" <<'PYTHON'
import glob, json, statistics, sys
results = [result for name in glob.glob("times-*.json") for result in json.load(open(name))["results"]]
lectern, confined, terragrunt, bare = (
    statistics.median(t for result in results if result["command"] == name for t in result["times"])
    for name in ["lectern", "confined", "terragrunt", "bare"]
)
print(f"no-op plan of {sys.argv[1]} roots on {sys.argv[2]} cores, median")
print(f"  lectern plan               {lectern:6.2f} s")
print(f"  lectern plan, confined     {confined:6.2f} s   takes {confined / lectern:.3f} times as long (target: 1.1 or less)")
print(f"  terragrunt run --all plan  {terragrunt:6.2f} s   lectern is {terragrunt / lectern:.2f} times as fast (target: 2 or more)")
print(f"  bare tofu plan, parallel   {bare:6.2f} s   lectern takes {lectern / bare:.2f} times as long (target: 1.15 or less)")
PYTHON

mkdir -p large/root
echo 'stack: large
resources:
  root: { kind: terraform.root, with: { dir: root, binary: tofu } }' >large/lectern.yaml
cat >large/root/main.tf <<HCL
resource "terraform_data" "item" {
  count = $instances
  input = { name = "item-\${count.index}", zones = ["a", "b", "c"], tags = { for n in range(12) : "tag-\${n}" => md5(n) } }
}
HCL
python3 - "$LECTERN" "$instances" <<'PYTHON'
import json, subprocess, sys, time
start = time.monotonic()
plan = subprocess.run([sys.argv[1], "-C", "large", "plan", "--json"], stdout=subprocess.PIPE, check=True).stdout
seconds = time.monotonic() - start
entries = len(json.loads(plan)["changes"][0]["entries"])
assert entries == int(sys.argv[2]), entries
start = time.monotonic()
subprocess.run(["tofu", "-chdir=large/root", "plan"], stdout=subprocess.DEVNULL, check=True)
print(f"plan of {entries} new instances under the default memory cap: {seconds:.2f} s (bare tofu plan: {time.monotonic() - start:.2f} s)")
PYTHON
