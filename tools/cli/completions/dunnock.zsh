#compdef dunnock
# Zsh completion for dunnock. The program says what may come next.
local -a lines offers
local result=1
lines=(${(f)"$(${~words[1]} help --complete "${(@)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)"})
offers=(${${lines:#:*}/$'\t'/:})

compset -P '*='
_describe argument offers && result=0
case $lines[1] in
:files) _files && result=0 ;;
:folders) _files -/ && result=0 ;;
esac
return result
