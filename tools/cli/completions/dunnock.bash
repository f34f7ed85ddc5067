# Bash completion for dunnock. The program says what may come next.
_dunnock() {
    # Bash cuts words at = and :, so pieces with no space between them are joined again.
    local rest=${COMP_LINE:0:COMP_POINT} words=() last=-1 i size line
    for ((i = 0; i <= COMP_CWORD; i++)); do
        [[ $i != 0 && $rest != [[:space:]]* ]] || last=$((last + 1))
        rest=${rest#"${rest%%[![:space:]]*}"}
        size=${#COMP_WORDS[i]}
        words[last]+=${rest:0:size}
        rest=${rest:size}
    done

    local program=$1 paths=
    [[ $program != \~/* ]] || program=$HOME${program#\~}
    COMPREPLY=()
    while IFS= read -r line; do
        case $line in
        :files) paths=file ;;
        :folders) paths=directory ;;
        *) COMPREPLY+=("${line%%$'\t'*}") ;;
        esac
    done < <("$program" help --complete "${words[@]:1}" 2>/dev/null)

    [[ $paths ]] || return 0
    compopt -o filenames 2>/dev/null
    while IFS= read -r line; do COMPREPLY+=("$line"); done < <(compgen -A "$paths" -- "$2")
}
complete -F _dunnock dunnock
