"""Connects click's completion to bash, zsh and fish.

Its own scripts end a word at `:`, `=` or `,`, or put a space after `NAME=`. These pass the whole line.
"""

from __future__ import annotations

import os
import re

from click.shell_completion import CompletionItem, ShellComplete, add_completion_class, split_arg_string

_UNFINISHED = ("/", "=")


class _Shell(ShellComplete):
    def get_completion_args(self) -> tuple[list[str], str]:
        *args, typed = _words(os.environ["DSLC_LINE"])
        return args[1:], typed

    def get_completions(self, args: list[str], incomplete: str) -> list[CompletionItem]:
        option, equals, _ = incomplete.partition("=")
        dropped = option + equals if equals and option.startswith("-") else ""  # by click, from `--arch=`
        items = super().get_completions(args, incomplete)
        return [CompletionItem(dropped + item.value, help=item.help) for item in items]


class _Bash(_Shell):
    name = "bash"
    source_template = """\
%(complete_func)s() {
    local reply program=${1/#\\~/$HOME}
    COMPREPLY=()
    while IFS= read -r reply; do
        [[ $reply ]] && COMPREPLY+=("$reply")
    done < <(DSLC_LINE=${COMP_LINE:0:COMP_POINT} DSLC_WORD=$2 %(complete_var)s=bash_complete "$program")
}
complete -o nospace -F %(complete_func)s %(prog_name)s
"""

    def format_completion(self, item: CompletionItem) -> str:
        """Bash replaces only what follows the last `:`, `=` or opening quote, and escapes nothing."""
        line, replaced = os.environ["DSLC_LINE"], os.environ["DSLC_WORD"]
        before = line.removesuffix(replaced)
        text: str = item.value[len(_words(before)[-1]) :]
        if before.endswith(("'", '"')):
            return text
        return re.sub(r"[^\w/.,:=+~-]", r"\\\g<0>", text) + " " * (not text.endswith(_UNFINISHED))


class _Zsh(_Shell):
    name = "zsh"
    source_template = """\
#compdef %(prog_name)s
%(complete_func)s() {
    local -a replies
    replies=(${(f)"$(DSLC_LINE="${words[1,CURRENT]}" %(complete_var)s=zsh_complete ${(Q)~words[1]})"})
    compset -P '*/'
    compadd -S '' -- ${(M)replies:#*[/=]}
    compadd -- ${replies:#*[/=]}
}
if [[ $zsh_eval_context[-1] == loadautofunc ]]; then
    %(complete_func)s "$@"
else
    compdef %(complete_func)s %(prog_name)s
fi
"""

    def format_completion(self, item: CompletionItem) -> str:
        """Without the folders that have been typed, which the script leaves as they are."""
        return str(item.value[self.get_completion_args()[1].rfind("/") + 1 :])


class _Fish(_Shell):
    name = "fish"
    source_template = """\
function %(complete_func)s
    DSLC_LINE=(commandline -cp | string collect) %(complete_var)s=fish_complete %(prog_name)s
end
complete --no-files --command %(prog_name)s --arguments '(%(complete_func)s)'
"""

    def format_completion(self, item: CompletionItem) -> str:
        return f"{item.value}\t{item.help or ''}"


def register() -> None:
    for shell in (_Bash, _Zsh, _Fish):
        add_completion_class(shell)


def _words(line: str) -> list[str]:
    """The last is the one under the cursor, which may be empty."""
    *earlier, last = split_arg_string(f"{line}_")
    return [*earlier, last[:-1]]
