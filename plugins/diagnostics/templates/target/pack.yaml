# Replace this with your product's pack. `evx pack generate` drafts one from an API description.
name: myplugin
base_url: ${PRODUCT_URL}
auth: {env: PRODUCT_TOKEN}
cleanup:
  - {each: {path: /items}, method: DELETE, path: "/items/{item.id}"}
tasks:
  - id: create-item
    prompt: Create an item named "Probe {ns}".
    oracles:
      - {readPathTemplate: /items, where: {name: "Probe {ns}"}, count: 1}
    reference:
      - {path: /items, json: {name: "Probe {ns}"}}
