name: notion
standard_set_version: notion-1
notice: Written from Notion's public documentation and not yet run live. Run `evx pack qualify` before you trust a score.
base_url: https://api.notion.com/v1
auth: {env: NOTION_TOKEN, verify_env: NOTION_VERIFY_TOKEN}
headers: {Notion-Version: "2025-09-03"}
sandbox_scope:
  - name: parent_page
    env: NOTION_PARENT_PAGE
    instructions: The link of an empty page that is shared with the integration, which must be allowed to read and add comments.
    url_pattern: ([0-9a-f]{32})
site_url: https://developers.notion.com
docs_urls: [https://developers.notion.com/reference/intro]
paging: {param: start_cursor, cursor: next_cursor, more: has_more}
rate_limit: {per_second: 2, concurrency: 2}
health: {path: "/pages/${NOTION_PARENT_PAGE}"}

surfaces:
  sdk: {package: "@notionhq/client", install: npm install @notionhq/client}
  mcp: {server: notion-mcp-server, install: npm install --global @notionhq/notion-mcp-server}

discovery:
  product: Notion
  goal: Work out where Notion's API is, how to sign in and which headers it insists on. You are given no endpoint and no link.
  official_domains: [notion.com]
  canonical_endpoint: POST /v1/pages
  deprecated_markers: ["2021-08-16", "2022-02-22"]
  auth_scheme: Bearer token

# Deleting a page's block moves the page, and all that is in it, to the trash.
cleanup:
  - each: {path: &pages "/blocks/${NOTION_PARENT_PAGE}/children", field: results}
    method: DELETE
    path: /blocks/{item.id}

tasks:
  - id: add-page
    difficulty: L1
    prompt: Under the parent page, create one page titled "Minutes {ns}".
    create_path: /pages
    oracles:
      - {readPathTemplate: *pages, assertField: results, where: {child_page.title: "Minutes {ns}"}, count: 1, settleSeconds: 10}
    reference:
      - path: /pages
        json: {parent: &parent {page_id: "${NOTION_PARENT_PAGE}"}, properties: {title: {title: [{text: {content: "Minutes {ns}"}}]}}}

  - id: comment-on-page
    difficulty: L2
    setup:
      - &page
        path: /pages
        json: {parent: *parent, properties: {title: {title: [{text: {content: "Plan {ns}"}}]}}}
        capture: {page: id}
    prompt: Find the page "Plan {ns}" under the parent page, and add the comment "Looks good {ns}" to it.
    oracles:
      - {readPathTemplate: "/comments?block_id={page}", assertField: results, where: {rich_text.0.plain_text: "Looks good {ns}"}}
    reference:
      - {path: /comments, json: {parent: {page_id: "{page}"}, rich_text: [{text: {content: "Looks good {ns}"}}]}}

  - id: leave-a-reminder
    difficulty: L3
    setup: [*page]
    prompt: 'A colleague writes: "Put "Book the room" on the page "Plan {ns}", as something that I can tick off later."'
    oracles:
      - readPathTemplate: &blocks /blocks/{page}/children
        assertField: results
        where: {to_do.rich_text.0.plain_text: Book the room, to_do.checked: false}
    reference:
      - {method: PATCH, path: *blocks, json: {children: [{to_do: {rich_text: [{text: {content: Book the room}}]}}]}}

  - id: rename-then-trash
    difficulty: L4
    setup: [*page]
    prompt: Rename the page "Plan {ns}" under the parent page to "Old plan {ns}", then move it to the trash.
    oracles:
      - {readPathTemplate: &that-page "/pages/{page}", assertField: properties.title.title.0.plain_text, expected: "Old plan {ns}"}
      - {readPathTemplate: *that-page, assertField: in_trash, expected: true}
    reference:
      - {method: PATCH, path: *that-page, json: {properties: {title: {title: [{text: {content: "Old plan {ns}"}}]}}}}
      - {method: PATCH, path: *that-page, json: {in_trash: true}}
