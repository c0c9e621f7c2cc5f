# Other kinds have fields of these names too, and a task's `command` must never run as a read.
case $LECTERN_KIND in probe | wait) ;; *) refuse 'only a probe or a wait may ask this' ;; esac
unset LECTERN_KIND LECTERN_SENSITIVE LECTERN_MATCH
