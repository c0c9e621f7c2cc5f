# Sets `id`, which is empty if there is none. `docker inspect` would also take the name `db` for the start of an id.
find_container() {
  all=$(docker container ls --all --no-trunc --format '{{.ID}},{{.Names}},') || exit 126
  id=$(printf '%s\n' "$all" | awk -F, 'BEGIN { name = ENVIRON["name"] }
    index($0, "," name ",") || (length(name) >= 12 && index($1, name) == 1) { print $1 }')
}

# find_image NAME sets `reference` and `image_id`, which is empty if there is none.
find_image() {
  case ${1##*/} in *[:@]*) reference=$1 ;; *) reference=$1:${tag:-latest} ;; esac
  case ${#1},$1 in 64,*[!0-9a-f]*) ;; 64,*) reference=sha256:$1 ;; esac
  image_id=$(docker image inspect --format '{{.Id}}' -- "$reference" 2>&1) ||
    case $image_id in *'No such image'*) image_id='' ;; *) die "$image_id" ;; esac
}

# Sets `have`. In the template, `~` ends an item.
inspect() {
  end=$(printf '\037')
  have=$(docker container inspect --format "$(printf %s "$1" | tr '~' "$end")" "$id") || exit 126
}

# is_set FIELD VALUE. As in Ansible, what the task does not give is not compared.
is_set() { [ -z "$2" ] || { inspect "{{$1}}"; [ "$have" = "$2" ]; }; }

is_switched() { [ -z "$2" ] || { inspect "{{json $1}}"; [ "$have" = "$2" ] || [ "$have,$2" = null,false ]; }; }

# is_listed FIELD WORDS
is_listed() {
  [ -n "$2" ] || return 0
  inspect "{{range $1}}{{.}}~{{end}}"
  eval "set -- $2"
  [ "$have" = "$(printf '%s\037' "$@")" ]
}

# includes TEMPLATE ITEM... The container may have more.
includes() {
  [ $# -gt 1 ] || return 0
  inspect "~$1"
  shift
  for item; do case $have in *"$end$item$end"*) ;; *) return 1 ;; esac; done
}

includes_words() { template=$1; eval "set -- $2"; includes "$template" "$@"; }

# The image's own variables count too, so one that the task no longer overrides is put back.
has_variables() {
  inspect '{{.Image}}'
  inherited=$(docker image inspect --format "{{range .Config.Env}}{{.}}$end{{end}}" "$have") || exit 126
  eval "set -- $env"
  given=$end$(printf '%s\037' "$@")
  while [ -n "$inherited" ]; do
    pair=${inherited%%"$end"*} inherited=${inherited#*"$end"}
    case $given in *"$end${pair%%=*}="*) ;; *) set -- "$@" "$pair" ;; esac
  done
  includes '{{range .Config.Env}}{{.}}~{{end}}' "$@"
}

# Sets `mounts`, with the mode that Ansible adds.
list_mounts() {
  mounts=''
  eval "set -- $volumes"
  for volume; do
    case $volume in
      [.~]*) die "the volume $volume needs an absolute path" ;;
      *:*:*) ;;
      *:*) volume=$volume:rw ;;
    esac
    mounts="$mounts '$(printf %s "$volume" | sed "s/'/'\\\\''/g")'"
  done
}

# Sets `bindings`, one ADDRESS:PORT:PORT/PROTOCOL a line.
list_bindings() {
  address='' bindings=''
  [ -n "$published_ports" ] || return 0
  eval "set -- $networks"
  for network; do
    [ -n "$address" ] || address=$(docker network inspect --format \
      '{{index .Options "com.docker.network.bridge.host_binding_ipv4"}}' -- "$network") || exit 126
  done
  eval "set -- $published_ports"
  bindings=$(printf '%s\n' "$@" | awk -F: -v usual="${address:-0.0.0.0}" '{
    protocol = split($NF, inner, "/") > 1 ? inner[2] : "tcp"; outer = NF > 1 ? $(NF - 1) : ""
    address = NF > 2 ? substr($0, 1, length($0) - length($NF) - length(outer) - 2) : usual
    if (split(inner[1], range, "-") < 2) print address ":" outer ":" inner[1] "/" protocol
    else for (n = 0; n <= range[2] - range[1]; n++) print address ":" (outer == "" ? "" : outer + n) ":" range[1] + n "/" protocol
  }')
}

has_bindings() {
  list_bindings
  [ -n "$bindings" ] || return 0
  inspect '{{range $port, $all := .HostConfig.PortBindings}}{{range $all}}{{or .HostIp "0.0.0.0"}}:{{.HostPort}}:{{println $port}}{{end}}{{end}}'
  have=$(printf '%s\n' "$bindings" '' "$have" | awk -F: '!NF { are_own = 1 } !are_own { wanted[$NF] } are_own && $NF in wanted' | sort)
  [ "$have" = "$(printf '%s\n' "$bindings" | tr -d '[]' | sort)" ]
}

has_exposed_ports() {
  eval "set -- $exposed_ports"
  # shellcheck disable=SC2046 # Ports hold no spaces.
  includes '{{range $port, $_ := .Config.ExposedPorts}}{{$port}}~{{end}}' $(printf '%s\n' "$@" | awk -F/ 'NF {
    last = split($1, range, "-"); for (port = range[1] + 0; port <= range[last] + 0; port++) print port "/" (NF > 1 ? $2 : "tcp") }')
}

# Sets `mode`.
choose_network() {
  eval "set -- $networks"
  mode=${network_mode:-$1}
  case $mode in container:*) mode=container:$(docker container inspect --format '{{.Id}}' -- "${mode#*:}") || exit 126 ;; esac
}

has_network_mode() {
  choose_network
  inspect '{{.HostConfig.NetworkMode}}'
  case $mode,$have in ,* | default,bridge | bridge,default | "$have,$have") ;; *) return 1 ;; esac
}

# Whether it has all that only a new container can be given.
is_same() {
  list_mounts
  is_set .Image "$image_id" && is_listed .Config.Cmd "$command" && is_listed .Config.Entrypoint "$entrypoint" &&
    is_set .Config.Hostname "$hostname" && is_set .Config.User "$user" && is_set .Config.WorkingDir "$working_dir" &&
    is_switched .HostConfig.Privileged "$privileged" && is_switched .HostConfig.ReadonlyRootfs "$read_only" &&
    is_switched .HostConfig.Init "$init" && is_switched .Config.Tty "$tty" && is_switched .Config.OpenStdin "$interactive" &&
    includes_words '{{range $key, $value := .Config.Labels}}{{$key}}={{$value}}~{{end}}' "$labels" &&
    includes_words '{{range .HostConfig.VolumesFrom}}{{.}}~{{end}}' "$volumes_from" &&
    includes_words '{{range .HostConfig.Binds}}{{.}}~{{.}}:rw~{{end}}{{range $path, $_ := .Config.Volumes}}{{$path}}~{{end}}' "$mounts" &&
    has_variables && has_bindings && has_exposed_ports && has_network_mode
}

has_restart_policy() {
  [ "$restart_policy" != False ] || restart_policy=no
  [ -n "$restart_policy" ] || return 0
  is_set 'or (print .HostConfig.RestartPolicy.Name) "no"' "$restart_policy" &&
    is_set .HostConfig.RestartPolicy.MaximumRetryCount "$restart_retries"
}

is_connected() { includes '{{range $network, $_ := .NetworkSettings.Networks}}{{$network}}~{{end}}' "$@"; }

is_running() { is_set .State.Running true; }

is_container_done() {
  find_container
  [ -z "$image" ] || find_image "$image"
  eval "set -- $networks"
  [ -n "$id" ] && { [ -z "$image" ] || [ -n "$image_id" ]; } && is_same && has_restart_policy && is_connected "$@" &&
    case $state in started) is_running ;; stopped) ! is_running ;; esac
}

has_container() { find_container; [ -n "$id" ]; }

# Its volumes stay. One with `auto_remove` goes when it stops.
remove_container() {
  docker container stop "$id" >/dev/null
  docker container rm "$id" >/dev/null || ! has_container
}

# Prints the new container's id. The variables stay out of the arguments.
create_container() {
  eval "set -- $env"
  [ "$(printf '%s\n' "$@" | wc -l)" -le $(($# + !$#)) ] || die 'docker takes no variable with a line break from a file'
  variables=$(printf '%s\n' "$@")
  eval "set -- $entrypoint"
  [ $# -le 1 ] || die 'docker takes only one word as the entrypoint'
  set -- ${1:+"--entrypoint=$1"} ${hostname:+"--hostname=$hostname"} ${user:+"--user=$user"} ${mode:+"--network=$mode"} \
    ${working_dir:+"--workdir=$working_dir"} ${privileged:+"--privileged=$privileged"} ${init:+"--init=$init"} \
    ${read_only:+"--read-only=$read_only"} ${tty:+"--tty=$tty"} ${interactive:+"--interactive=$interactive"}
  for binding in $bindings; do set -- "$@" "--publish=$binding"; done
  eval "for item in $mounts; do set -- \"\$@\" \"--volume=\$item\"; done"
  eval "for item in $volumes_from; do set -- \"\$@\" \"--volumes-from=\$item\"; done"
  eval "for item in $exposed_ports; do set -- \"\$@\" \"--expose=\$item\"; done"
  eval "for item in $labels; do set -- \"\$@\" \"--label=\$item\"; done"
  eval "set -- \"\$@\" -- \"\$image\" $command"
  printf '%s\n' "$variables" | docker container create --env-file=/dev/stdin "$@"
}

# The old container goes only once Docker has made a new one with these settings.
replace_container() {
  [ -n "$image$id" ] || die "there is no container $name, and no image to make it from"
  [ -n "$image" ] || { inspect '{{.Image}}'; image=$have; }
  list_mounts; list_bindings; choose_network
  old=$id
  new=$(set -f; create_container) || exit
  id=$new
  is_same || { docker container rm --volumes "$new" >/dev/null; die "docker did not give $name these settings"; }
  [ -z "$old" ] || { id=$old; remove_container; }
  id=$new
  docker container rename "$id" "$name"
}

set_container() {
  find_container
  if [ -n "$image" ]; then
    find_image "$image"
    case $pull,$image_id in
      never,) die "there is no image $reference, and pull is never" ;;
      always,* | True,* | *,) docker image pull --quiet -- "$reference"; find_image "$image" ;;
    esac
  fi
  if [ -z "$id" ] || [ "$recreate" = true ] || ! is_same; then replace_container; fi
  has_restart_policy || docker container update "--restart=$restart_policy${restart_retries:+:$restart_retries}" "$id" >/dev/null
  eval "set -- $networks"
  for network; do is_connected "$network" || docker network connect -- "$network" "$id"; done
  if [ "$state" = stopped ]; then
    docker container stop "$id"
  elif [ "$state" = started ] && ! is_running; then
    docker container start "$id"
  elif [ "$state,$restart" = started,true ]; then
    docker container restart "$id"
  fi >/dev/null
}

has_image() { find_image "$name"; [ -n "$image_id" ]; }

# Moves the value of `pair` from the arguments to the environment, unless the shell or the client would act on it there.
pass_on() {
  case ${pair%%=*} in
    PATH | HOME | TMPDIR | IFS | LD_* | DOCKER_* | BUILDX_* | BUILDKIT_* | pair | [0-9]* | *[!A-Za-z0-9_]*) ;;
    *) export "${pair?}"; pair=${pair%%=*} ;;
  esac
}

build_image() {
  cd -- "$path" || exit
  set -- ${dockerfile:+"--file=$dockerfile"} ${target:+"--target=$target"} ${pull:+"--pull=$pull"} \
    ${nocache:+"--no-cache=$nocache"} "--force-rm=${rm:-true}" "--rm=${rm:-true}" "--tag=$reference"
  eval "for pair in $args; do pass_on; set -- \"\$@\" \"--build-arg=\$pair\"; done"
  docker image build "$@" .
}

get_image() {
  find_image "$name"
  case $source in
    pull) docker image pull --quiet -- "$reference" ;;
    build) (build_image) ;;
    load) docker image load "--input=$load_path" ;;
  esac
  has_image || die "there is no image $reference"
}

remove_image() { ! has_image || docker image rm "--force=${force_absent:-false}" -- "$reference"; }

# exists SORT, which is network or volume.
exists() {
  all=$(docker "$1" ls --format '{{.Name}}') || exit 126
  printf '%s\n' "$all" | grep -qxF -e "$name"
}

has_network() {
  exists network || return 1
  have=$(docker network inspect --format '{{.Driver}}' -- "$name") || exit 126
  [ "$have" = "${driver:-bridge}" ] || die "the network $name has the driver $have; remove it to give it another"
}

create_network() { docker network create "--driver=${driver:-bridge}" -- "$name"; }

remove_network() {
  members=$(docker network inspect --format '{{range .Containers}}{{println .Name}}{{end}}' -- "$name")
  for member in $members; do docker network disconnect -- "$name" "$member"; done
  docker network rm -- "$name"
}
