# The arguments are packages that Lectern asked for. The environment stays if it holds anything of somebody else's.
cd -- "$path" 2>/dev/null && [ -f pyvenv.cfg ] || exit 0
export LC_ALL=C
# pip marks each package that was asked for by name.
for mark in lib/python*/site-packages/*.dist-info/REQUESTED; do
  name=${mark#*/site-packages/}
  case " $* pip setuptools wheel * " in *" $(printf %s "${name%%-*}" | tr 'A-Z._' 'a-z--') "*) ;; *) exit 0 ;; esac
done
# The files that packages have recorded are printed twice, so that a file which is printed once is not theirs.
strangers=$({
  for site in lib/python*/site-packages; do
    cat "$site"/*.dist-info/RECORD | sed 's/,[^,]*,[^,]*$//; s/^"\(.*\)"$/\1/; '"s|^|$site/|; s|^$site/\.\./\.\./\.\./||; p"
  done
  find bin include lib lib64 ! -type d ! -path '*/__pycache__/*' ! -path 'bin/[Aa]ctivate*' ! \( -type l \( -path 'bin/*thon*' -o -path lib64 \) \)
} 2>/dev/null | sort | uniq -u)
[ -z "$strangers" ] || exit 0
rm -rf bin include lib lib64 && rm pyvenv.cfg && cd / || exit
rmdir -- "$path" 2>/dev/null || :
