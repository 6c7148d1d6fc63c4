site_name: evx
strict: true
theme:
  name: readthedocs
  highlightjs: false
extra_css: [tables.css]
hooks: [docs/reference.py]
exclude_docs: "*.py*"
not_in_nav: examples/
validation: {anchors: warn, omitted_files: warn, unrecognized_links: warn}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.dev]
          options:
            heading_level: 3
            show_if_no_docstring: true
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
nav:
  - Start: index.md
  - Product teams:
      - Packs: packs.md
      - From a description: packs-authoring.md
      - The pack format: packs-format.md
      - Surfaces: packs-surfaces.md
      - Smells: smells.md
      - Site audits: site-audits.md
      - Live interfaces: inspect.md
      - An agent's context: context.md
      - From ax-eval: from-ax-eval.md
  - Experimenters:
      - Experiments: experiments.md
      - Variants: variants.md
      - Statistics: statistics.md
      - Gating CI: ci.md
  - Suite authors:
      - Suites: suites.md
      - Assertions: suite-assertions.md
      - Sandboxes and setup: suite-sandboxes.md
      - From NiceEval: from-niceeval.md
  - Guardrails:
      - Judging traces: judge.md
      - Evals: judge-evals.md
      - Gates and hooks: judge-gates.md
      - Backends: judge-backends.md
      - The local judge: judge-local.md
      - From jevals: from-jevals.md
  - Every run:
      - Agents: agents.md
      - Sandboxes: sandboxes.md
      - Containers: containers.md
      - Runs: runs.md
      - Reports: reports.md
      - Redaction: redaction.md
      - Accounts: account.md
      - Saving: saving.md
      - Telemetry: hooks.md
  - Operators:
      - The service: service.md
      - Its API: service-api.md
      - Many machines: scale.md
  - Plugin authors:
      - Writing a plugin: plugins.md
      - Architecture: architecture.md
  - Reference:
      - Commands: reference/commands.md
      - Python: reference/python.md
      - Built-in plugins: reference/plugins.md
      - Benchmarks: benchmarks.md
