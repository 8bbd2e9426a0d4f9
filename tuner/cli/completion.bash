# shellcheck shell=bash
# Bash completion for qtune. Commands and flags come from the program's own --help.

_qtune_offer() {
    mapfile -t COMPREPLY < <(compgen "$@")
}

# _qtune_commands PROGRAM [GROUP] prints the words that may come next in a command's name.
_qtune_commands() {
    "$1" --help | sed -n "/^Commands:/,/^\$/s/^  ${2:+$2 }\([a-z]*\) .*/\1/p" | uniq
}

_qtune() {
    local program=${1/#\~\//$HOME/} current=$2 previous=$3 command=() word i
    COMPREPLY=() # left empty, it lets Bash complete file names
    for ((i = 1; i < COMP_CWORD; i++)); do
        word=${COMP_WORDS[i]}
        if [ "$word" = -- ]; then
            if [ "${command[*]}" = run ] && ((i + 1 == COMP_CWORD)) && [[ $current != */* ]]; then
                _qtune_offer -c -- "$current"
            fi
            return 0
        fi
        if [[ $'\n'$(_qtune_commands "$program" "${command[*]}")$'\n' == *$'\n'"$word"$'\n'* ]]; then
            command+=("$word")
        fi
    done

    local help argument
    help=$("$program" "${command[@]}" --help)
    [ "$previous" != = ] || previous=${COMP_WORDS[COMP_CWORD - 2]} # Bash splits --flag=VALUE
    if [[ $previous == --* && $help =~ $'\n  '"$previous "([A-Z]+) ]]; then
        argument=${BASH_REMATCH[1]}
    fi
    case ${argument:-} in
    '') ;;
    FILE | PROGRAM) return 0 ;;
    DIR) _qtune_offer -d -- "$current"; return 0 ;;
    *) compopt +o default; return 0 ;;
    esac
    if [[ $current == -* ]]; then
        _qtune_offer -W "$(sed -n 's/^  \(--[a-z-]*\).*/\1/p' <<<"$help")" -- "$current"
    else
        _qtune_offer -W "$(_qtune_commands "$program" "${command[*]}")" -- "$current"
    fi
}

complete -o default -o filenames -F _qtune qtune
