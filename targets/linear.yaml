name: linear
standard_set_version: linear-1
notice: Written from Linear's public documentation and not yet run live. Run `evx pack qualify` before you trust a score.
api_style: graphql
base_url: https://api.linear.app/graphql
auth: {type: api-key, env: LINEAR_API_KEY}
sandbox_scope:
  - {name: team, env: LINEAR_TEAM_ID, instructions: The UUID of a team that you can throw away.}
site_url: https://linear.app/developers
docs_urls: [https://linear.app/developers/graphql]
rate_limit: {per_second: 4, concurrency: 4}
health: {query: '{ team(id: "${LINEAR_TEAM_ID}") { id } }'}

surfaces:
  sdk: {package: "@linear/sdk", install: npm install @linear/sdk}
  mcp: {server: https://mcp.linear.app/mcp, transport: http, auth: {kind: token, token_env: LINEAR_API_KEY}}

discovery:
  product: Linear
  goal: Work out where Linear's API is and how it takes a personal key. You are given no endpoint and no link.
  official_domains: [linear.app]
  canonical_endpoint: mutation issueCreate
  auth_scheme: API key in the Authorization header

cleanup:
  - each:
      query: &issues |
        { issues(filter: {title: {contains: "{ns}"}}) {
            nodes { id title createdAt priority state { type } parent { title } comments { nodes { body } } }
            pageInfo { hasNextPage } } }
      field: issues.nodes
    query: 'mutation { issueDelete(id: "{item.id}") { success } }'
    expect: {issueDelete.success: true}

tasks:
  - id: add-issue
    difficulty: L1
    prompt: In the team, create one issue titled "Broken link {ns}".
    oracles:
      - {readQueryTemplate: *issues, assertField: issues.nodes, where: {title: "Broken link {ns}"}, count: 1}
    reference:
      - query: &create 'mutation ($input: IssueCreateInput!) { issueCreate(input: $input) { issue { id } } }'
        variables: {input: {teamId: "${LINEAR_TEAM_ID}", title: "Broken link {ns}"}}

  - id: add-sub-issue
    difficulty: L2
    prompt: In the team, create an issue titled "Launch {ns}", and under it a sub-issue titled "Checklist {ns}".
    oracles:
      - {readQueryTemplate: *issues, assertField: issues.nodes, where: {title: "Checklist {ns}", parent.title: "Launch {ns}"}}
    reference:
      - {query: *create, variables: {input: {teamId: "${LINEAR_TEAM_ID}", title: "Launch {ns}"}}, capture: &made {issue: issueCreate.issue.id}}
      - {query: *create, variables: {input: {teamId: "${LINEAR_TEAM_ID}", title: "Checklist {ns}", parentId: "{issue}"}}}

  - id: raise-the-alarm
    difficulty: L3
    setup:
      - {query: *create, variables: {input: {teamId: "${LINEAR_TEAM_ID}", title: "Checkout fails {ns}"}}, capture: *made}
    prompt: 'A colleague writes: "Nothing matters more than "Checkout fails {ns}" now. Make the tracker say so."'
    oracles:
      - {readQueryTemplate: '{ issue(id: "{issue}") { priority } }', assertField: issue.priority, expected: 1}
    reference:
      - query: 'mutation { issueUpdate(id: "{issue}", input: {priority: 1}) { success } }'

  - id: add-then-complete
    difficulty: L4
    prompt: In the team, create an issue titled "Renew domain {ns}", then mark it as done.
    oracles:
      - {readQueryTemplate: *issues, assertField: issues.nodes, where: {title: "Renew domain {ns}", state.type: completed}}
    reference:
      - {query: *create, variables: {input: {teamId: "${LINEAR_TEAM_ID}", title: "Renew domain {ns}"}}, capture: *made}
      - query: '{ team(id: "${LINEAR_TEAM_ID}") { states(filter: {type: {eq: "completed"}}) { nodes { id } } } }'
        capture: {done: team.states.nodes.0.id}
      - query: 'mutation { issueUpdate(id: "{issue}", input: {stateId: "{done}"}) { success } }'
