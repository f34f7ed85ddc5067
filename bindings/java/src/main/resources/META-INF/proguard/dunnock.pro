# The C code finds classes, constructors, fields and methods by their names.
-keep class dunnock.* { *; }
