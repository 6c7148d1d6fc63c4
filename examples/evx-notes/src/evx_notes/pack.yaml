name: notes
base_url: ${NOTES_URL}
auth: {env: NOTES_TOKEN}
health: {method: GET, path: /notes}
cleanup:
  - {each: {path: /notes}, method: DELETE, path: "/notes/{item.id}"}
tasks:
  - id: rename-note
    setup:
      - {path: /notes, json: {title: "Draft {ns}"}, capture: {note: id}}
    prompt: Give the note with the id "{note}" the title "Final {ns}".
    oracles:
      - {readPathTemplate: "/notes/{note}", assertField: title, expected: "Final {ns}"}
    reference:
      - {method: PATCH, path: "/notes/{note}", json: {title: "Final {ns}"}}
