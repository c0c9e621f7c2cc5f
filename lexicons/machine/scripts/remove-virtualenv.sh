# pip marks each package that was asked for by name. One that is left is somebody else's.
cd -- "$path" 2>/dev/null && [ -f pyvenv.cfg ] || exit 0
for mark in lib/python*/site-packages/*.dist-info/REQUESTED; do
  case ${mark#*/site-packages/} in pip-[0-9]* | setuptools-[0-9]* | wheel-[0-9]* | \**) ;; *) exit 0 ;; esac
done
rm -rf bin include lib lib64 && rm pyvenv.cfg && cd / || exit
rmdir -- "$path" 2>/dev/null || :
