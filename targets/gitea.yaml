# Gitea, on all four surfaces. Use a server or an account that you can throw away.
name: gitea
standard_set_version: gitea-1
base_url: ${GITEA_URL}/api/v1
auth: {prefix: token, env: GITEA_TOKEN, verify_env: GITEA_VERIFY_TOKEN}
sandbox_scope:
  - name: owner
    env: GITEA_OWNER
    instructions: The user name that the token belongs to.
site_url: https://about.gitea.com
docs_urls: [https://docs.gitea.com/development/api-usage]
openapi_url: ${GITEA_URL}/swagger.v1.json
health: {path: /user, expect: {login: "${GITEA_OWNER}"}}

surfaces:
  cli:
    bin: tea
    install: conda install -c conda-forge tea
    env: {GITEA_SERVER_TOKEN: "${GITEA_TOKEN}"}
    login:
      - [login, add, --name, sandbox, --url, "${GITEA_URL}"]
      - [login, default, sandbox]
  sdk:
    package: py-gitea
    module: gitea
    language: python
    install: pip install py-gitea
  mcp:
    server: gitea-mcp
    install: pip install gitea-mcp
    env: {FASTMCP_CHECK_FOR_UPDATES: "off"}

discovery:
  product: Gitea
  goal: Work out how to sign in to this Gitea server and how to make changes on it. You are given no endpoint and no link.
  official_domains: [gitea.com]
  canonical_endpoint: POST /repos
  auth_scheme: Personal access token in the Authorization header

# A repository takes all that is in it along.
cleanup:
  - each: {path: "/repos/search?q={ns}&limit=50", field: data}
    method: DELETE
    path: /repos/{item.owner.login}/{item.name}

tasks:
  - id: create-repository
    title: Create a private repository
    difficulty: L1
    prompt: Create a private repository named "new-{ns}" with the description "Made for {ns}".
    create_path: /user/repos
    oracles:
      - readPathTemplate: /repos/search?q=new-{ns}
        assertField: data
        where: {name: "new-{ns}", private: true, description: "Made for {ns}", owner.login: "${GITEA_OWNER}"}
    reference:
      - {path: /user/repos, json: {name: "new-{ns}", private: true, description: "Made for {ns}"}}

  - id: open-issue
    title: Open an issue
    difficulty: L1
    setup:
      - &repository {path: /user/repos, json: {name: "r-{ns}", private: true}}
    prompt: In the repository r-{ns}, open one issue titled "Crash on start {ns}".
    oracles:
      - readPathTemplate: &issues /repos/${GITEA_OWNER}/r-{ns}/issues?state=all&type=issues
        where: {title: "Crash on start {ns}", state: open}
        count: 1
    reference:
      - {path: &new-issue "/repos/${GITEA_OWNER}/r-{ns}/issues", json: {title: "Crash on start {ns}"}}

  - id: create-branch
    title: Create a branch
    difficulty: L1
    setup:
      - &with-commit {path: /user/repos, json: {name: "r-{ns}", private: true, auto_init: true, default_branch: main}}
    prompt: In the repository r-{ns}, create the branch "fix-{ns}" from main.
    oracles:
      - {readPathTemplate: "/repos/${GITEA_OWNER}/r-{ns}/branches/fix-{ns}", assertField: name, expected: "fix-{ns}"}
    reference:
      - {path: "/repos/${GITEA_OWNER}/r-{ns}/branches", json: {new_branch_name: "fix-{ns}"}}

  - id: publish-release
    title: Publish a release
    difficulty: L1
    setup: [*with-commit]
    prompt: In the repository r-{ns}, publish a release of main with the tag v1.0.0 and the title "First {ns}".
    oracles:
      - readPathTemplate: &releases /repos/${GITEA_OWNER}/r-{ns}/releases
        where: {tag_name: v1.0.0, name: "First {ns}", draft: false, prerelease: false}
    reference:
      - {path: *releases, json: {tag_name: v1.0.0, name: "First {ns}", target_commitish: main}}

  - id: comment-on-new-issue
    title: Open an issue and comment on it
    difficulty: L2
    setup: [*repository]
    prompt: In the repository r-{ns}, open an issue titled "Slow search {ns}", then add the comment "Seen again {ns}" to it.
    oracles:
      - {readPathTemplate: *issues, where: {title: "Slow search {ns}"}, count: 1, capture: {number: number}}
      - {readPathTemplate: "/repos/${GITEA_OWNER}/r-{ns}/issues/{number}/comments", where: {body: "Seen again {ns}"}, count: 1}
    reference:
      - {path: *new-issue, json: {title: "Slow search {ns}"}}
      - {path: "/repos/${GITEA_OWNER}/r-{ns}/issues/1/comments", json: {body: "Seen again {ns}"}}

  - id: label-new-issue
    title: Open an issue with a label
    difficulty: L2
    setup:
      - *repository
      - {path: &labels "/repos/${GITEA_OWNER}/r-{ns}/labels", json: {name: question, color: "#0000cc"}}
      - {path: *labels, json: {name: bug, color: "#cc0000"}, capture: {label: id}}
    prompt: In the repository r-{ns}, open an issue titled "Wrong total {ns}" that has the existing label "bug" and no other.
    oracles:
      - {readPathTemplate: *issues, where: {title: "Wrong total {ns}", labels.0.name: bug, labels.length: 1}, count: 1}
    reference:
      - {path: *new-issue, json: {title: "Wrong total {ns}", labels: ["{label}"]}}

  - id: open-pull-request
    title: Open a pull request
    difficulty: L2
    setup:
      - *with-commit
      - &change
        path: /repos/${GITEA_OWNER}/r-{ns}/contents/notes.txt
        json: {content: aGVsbG8K, branch: main, new_branch: notes}
    prompt: In the repository r-{ns}, open a pull request titled "Add notes {ns}" from the branch notes into main.
    oracles:
      - readPathTemplate: /repos/${GITEA_OWNER}/r-{ns}/pulls?state=all
        where: {title: "Add notes {ns}", head.ref: notes, base.ref: main, state: open}
    reference:
      - &pull {path: "/repos/${GITEA_OWNER}/r-{ns}/pulls", json: {title: "Add notes {ns}", head: notes, base: main}}

  - id: note-a-problem
    title: Keep a problem from being forgotten
    difficulty: L3
    setup: [*repository]
    prompt: >
      A colleague writes: "Exports in r-{ns} lose their last row. Put that where the team tracks its work, under the
      name "Lost row {ns}", and make it ${GITEA_OWNER}'s to fix."
    oracles:
      - {readPathTemplate: *issues, where: {title: "Lost row {ns}", assignees.*.login: "${GITEA_OWNER}"}, count: 1}
    reference:
      - {path: *new-issue, json: {title: "Lost row {ns}", assignees: ["${GITEA_OWNER}"]}}

  - id: settle-a-report
    title: Settle the right one of two reports
    difficulty: L3
    setup:
      - *repository
      - {path: *new-issue, json: {title: Dark mode is unreadable}}
      - {path: *new-issue, json: {title: Login times out}}
    prompt: >
      A colleague writes: "The sign-in trouble in r-{ns} is fixed. Make sure that it no longer shows as outstanding,
      and leave the rest alone."
    oracles:
      - {readPathTemplate: *issues, where: {title: Login times out, state: closed}}
      - {readPathTemplate: *issues, where: {title: Dark mode is unreadable, state: open}}
    reference:
      - {method: PATCH, path: "/repos/${GITEA_OWNER}/r-{ns}/issues/2", json: {state: closed}}

  - id: open-then-close
    title: Open an issue, then close it
    difficulty: L4
    setup: [*repository]
    prompt: In the repository r-{ns}, open an issue titled "Typo {ns}", then close it.
    oracles:
      - {readPathTemplate: *issues, where: {title: "Typo {ns}", state: closed}}
      - {readPathTemplate: *issues, count: 1}
    reference:
      - {path: *new-issue, json: {title: "Typo {ns}"}}
      - {method: PATCH, path: &first-issue "/repos/${GITEA_OWNER}/r-{ns}/issues/1", json: {state: closed}}

  - id: open-then-rename
    title: Open an issue, then rename it
    difficulty: L4
    setup: [*repository]
    prompt: In the repository r-{ns}, open an issue titled "Draft {ns}", then change its title to "Final {ns}".
    oracles:
      - {readPathTemplate: *issues, where: {title: "Final {ns}"}, count: 1, capture: {number: number}}
      - {readPathTemplate: *issues, where: {title: "Draft {ns}"}, absent: true}
      - description: It was renamed, not made under its last name
        readPathTemplate: /repos/${GITEA_OWNER}/r-{ns}/issues/{number}/timeline
        where: {old_title: "Draft {ns}"}
    reference:
      - {path: *new-issue, json: {title: "Draft {ns}"}}
      - {method: PATCH, path: *first-issue, json: {title: "Final {ns}"}}

  - id: open-then-withdraw
    title: Open a pull request, then withdraw it
    difficulty: L4
    setup: [*with-commit, *change]
    prompt: >
      In the repository r-{ns}, open a pull request titled "Add notes {ns}" from the branch notes into main, then
      close it without merging.
    oracles:
      - readPathTemplate: /repos/${GITEA_OWNER}/r-{ns}/pulls?state=all
        where: {title: "Add notes {ns}", state: closed, merged: false}
    reference:
      - *pull
      - {method: PATCH, path: "/repos/${GITEA_OWNER}/r-{ns}/pulls/1", json: {state: closed}}
