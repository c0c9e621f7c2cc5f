# A read runs only the interpreter that the user has declared.
virtualenv=$LECTERN_VIRTUALENV executable=$LECTERN_EXECUTABLE removing=
