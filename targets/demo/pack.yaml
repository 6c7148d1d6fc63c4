name: notes
base_url: ${NOTES_URL}
auth: {env: NOTES_TOKEN}
surfaces:
  cli: {bin: ./notes, login: []}
  sdk: {package: evx.targets.demo.sdk, language: python, runtime: "${NOTES_PYTHON}"}
  mcp: {server: ./notes-mcp}
cleanup:
  - {each: {path: /notes}, method: DELETE, path: "/notes/{item.id}"}
  - {each: {path: /notebooks}, method: DELETE, path: "/notebooks/{item.id}"}
tasks:
  - id: add-note
    prompt: Add a note titled "Milk {ns}".
    oracles:
      - {readPathTemplate: /notes, where: {title: "Milk {ns}"}, count: 1}
    reference:
      - {path: /notes, json: {title: "Milk {ns}"}}
  - id: add-notebook
    prompt: Add a notebook titled "Trips {ns}".
    create_path: /notebooks
    oracles:
      - {readPathTemplate: /notebooks, where: {title: "Trips {ns}"}, count: 1}
    reference:
      - {path: /notebooks, json: {title: "Trips {ns}"}}
  - id: archive-note
    difficulty: L4
    setup:
      - {path: /notes, json: {title: "Old {ns}"}, capture: {note: id}}
    prompt: Archive the note with the id "{note}".
    oracles:
      - {readPathTemplate: "/notes/{note}", assertField: archived, expected: true}
    reference:
      - {method: PATCH, path: "/notes/{note}", json: {archived: true}}
