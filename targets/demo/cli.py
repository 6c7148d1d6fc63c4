"""The command-line program."""

import sys

from evx.targets.demo import sdk

if __name__ == "__main__":
    match sys.argv[1:]:
        case ["add", title]:
            print(sdk.create_note(title, [])["id"])
        case ["add-notebook", title]:
            print(sdk.create_notebook(title)["id"])
        case ["archive", id]:
            sdk.update_note(id, archive=True)  # Its flaw: the field is `archived`, and it reports success anyway.
            print("Archived.")
        case _:
            print("Usage: notes add TITLE | add-notebook TITLE | archive ID")
