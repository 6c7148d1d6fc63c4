# Exa changes no state. Each oracle fetches the reported page through Exa, and the trace must show that Exa was used.
name: exa
standard_set_version: exa-1
notice: Written from Exa's public documentation and not yet run live. Run `evx pack qualify` before you trust a score.
base_url: https://api.exa.ai
auth: {type: api-key, header: x-api-key, env: EXA_API_KEY}
site_url: https://exa.ai
docs_urls: [https://docs.exa.ai]
rate_limit: {per_second: 4, concurrency: 4}

surfaces:
  sdk: {package: exa-py, language: python, install: pip install exa-py}
  mcp: {server: exa-mcp-server, install: npm install --global exa-mcp-server}

discovery:
  product: Exa
  goal: Work out where Exa's search API is and how it takes a key. You are given no endpoint and no link.
  official_domains: [exa.ai]
  canonical_endpoint: POST /search
  deprecated_markers: [useAutoprompt, use_autoprompt]
  auth_scheme: API key in the x-api-key header, or as a bearer token

tasks:
  - id: find-a-manual-page
    difficulty: L1
    prompt: Search Exa for SQLite's own page on write-ahead logging, and report its URL as the id.
    trace: &searches [{method: POST, path: /search}]
    oracles:
      - &reported-page
        readMethod: POST
        readPathTemplate: /contents
        readBodyTemplate: {urls: ["{gid}"]}
        assertField: results.0.url
        matchMode: url
        expectedAny: [https://www.sqlite.org/wal.html, https://sqlite.org/wal.html]
    reference:
      - {path: /search, json: {query: SQLite Write-Ahead Logging, includeDomains: [sqlite.org]}, capture: &first {gid: results.0.url}}

  - id: search-one-site
    difficulty: L2
    prompt: Search Exa, on git-scm.com alone, for the reference page of git bisect, and report its URL as the id.
    trace: *searches
    oracles:
      - {<<: *reported-page, expectedAny: [https://git-scm.com/docs/git-bisect, https://www.git-scm.com/docs/git-bisect]}
    reference:
      - {path: /search, json: {query: git-bisect Documentation, includeDomains: [git-scm.com]}, capture: *first}

  - id: find-from-a-hint
    difficulty: L3
    prompt: >
      A colleague writes: "Which proposal gave Python its match statement? I want the specification, not the tutorial."
      Find it with Exa, and report its URL as the id.
    trace: *searches
    oracles:
      - {<<: *reported-page, expectedAny: [https://peps.python.org/pep-0634/]}
    reference:
      - {path: /search, json: {query: PEP 634 Structural Pattern Matching Specification, includeDomains: [peps.python.org]}, capture: *first}
