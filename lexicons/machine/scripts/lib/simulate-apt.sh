# Prints name||version for each package that `apt-get $verb` would bring or change, and no version for one that would go.
simulate_apt() {
  said=$(apt-get -s -q -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= -o Dir::Log::Planner= \
    -o APT::Get::Show-User-Simulation-Note=false $apt_options "$verb" -- "$@" 2>&1) || return
  printf '%s\n' "$said" | while read -r action name rest; do
    rest=${rest#*(}
    case $action in
      Inst) printf '%s||%s\n' "$name" "${rest%% *}" ;;
      Remv | Purg) printf '%s||\n' "$name" ;;
    esac
  done
}
