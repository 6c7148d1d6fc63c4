"""`evx completion`."""

from typing import Annotated, Literal

import typer

from evx.core.kit.output import JsonFlag, print_json

_SCRIPTS = {
    "bash": """\
_evx() { COMPREPLY=($("$1" completion --after "${COMP_WORDS[@]:1:COMP_CWORD}" 2> /dev/null)); }
complete -o default -F _evx evx""",
    "zsh": """\
_evx() { compadd -- ${(f)"$(evx completion --after "${(@)words[2,CURRENT]}" 2> /dev/null)"} || _files }
compdef _evx evx""",
    "fish": """\
function __evx_words
    set --local typed (commandline --current-token)
    evx completion --after (commandline --current-process --cut-at-cursor --tokenize)[2..] "$typed" 2> /dev/null
end
complete --command evx --arguments '(__evx_words)'""",
}


def completion(
    shell: Annotated[Literal["bash", "zsh", "fish"], typer.Argument(help="The shell.")], as_json: JsonFlag = False
) -> None:
    """Print the completion script. In the shell's start-up file, write: eval "$(evx completion bash)"."""
    if as_json:
        print_json({"shell": shell, "script": _SCRIPTS[shell]})
    else:
        print(_SCRIPTS[shell])
