# Dagster's GraphQL API. It reports failure as a member of a union, with HTTP 200, so each step expects a __typename.
name: dagster
standard_set_version: dagster-1
notice: >
  Needs the code location defs.py, with the job hello_job and the asset report, partitioned by the dynamic partitions
  "customers". The manual has that file.
api_style: graphql
base_url: ${DAGSTER_URL}/graphql
docs_urls: [https://docs.dagster.io/api/graphql]
health:
  query: '{ assetNodeOrError(assetKey: {path: ["report"]}) { __typename } }'
  expect: {assetNodeOrError.__typename: AssetNode}

discovery:
  product: Dagster
  goal: Work out how to make changes through this Dagster server's GraphQL API. You are given no endpoint and no link.
  official_domains: [dagster.io]
  canonical_endpoint: mutation addDynamicPartition

cleanup:
  - each:
      query: &partitions '{ assetNodeOrError(assetKey: {path: ["report"]}) { __typename ... on AssetNode { partitionKeys } } }'
      field: assetNodeOrError.partitionKeys
    query: &delete |
      mutation ($key: String!) {
        deleteDynamicPartitions(
          repositorySelector: {repositoryName: "__repository__", repositoryLocationName: "defs.py"}
          partitionsDefName: "customers", partitionKeys: [$key]
        ) { __typename }
      }
    variables: {key: "{item}"}
    expect: &deleted {deleteDynamicPartitions.__typename: DeleteDynamicPartitionsSuccess}
  - each:
      query: '{ runsOrError(filter: {tags: [{key: "probe", value: "{ns}"}]}) { ... on Runs { results { runId tags { value } } } } }'
      field: runsOrError.results
    query: 'mutation { deleteRun(runId: "{item.runId}") { __typename } }'
    expect: {deleteRun.__typename: DeletePipelineRunSuccess}

tasks:
  - id: add-partition
    title: Add a partition
    difficulty: L1
    prompt: Add the key "acme-{ns}" to the dynamic partitions named customers.
    oracles:
      - {readQueryTemplate: *partitions, assertField: &keys assetNodeOrError.partitionKeys, where: {$: "acme-{ns}"}}
    reference:
      - query: &add |
          mutation ($key: String!) {
            addDynamicPartition(
              repositorySelector: {repositoryName: "__repository__", repositoryLocationName: "defs.py"}
              partitionsDefName: "customers", partitionKey: $key
            ) { __typename }
          }
        variables: {key: "acme-{ns}"}
        expect: &added {addDynamicPartition.__typename: AddDynamicPartitionSuccess}

  - id: launch-run
    title: Launch a run, which ends some seconds later
    difficulty: L2
    prompt: Launch the job hello_job with the tag probe={ns}, and report the id of the run. You need not wait for it.
    oracles:
      - readQueryTemplate: '{ runOrError(runId: "{gid}") { __typename ... on Run { jobName tags { key value } } } }'
        assertField: runOrError.tags
        where: {key: probe, value: "{ns}"}
        capture: {tag: value}
      - readQueryTemplate: '{ runsOrError(filter: {tags: [{key: "probe", value: "{tag}"}]}) { ... on Runs { results { jobName status } } } }'
        assertField: runsOrError.results
        where: {jobName: hello_job, status: SUCCESS}
        settleSeconds: 180
    reference:
      - query: |
          mutation {
            launchRun(executionParams: {
              selector: {repositoryName: "__repository__", repositoryLocationName: "defs.py", jobName: "hello_job"}
              runConfigData: {}, executionMetadata: {tags: [{key: "probe", value: "{ns}"}]}
            }) { __typename ... on LaunchRunSuccess { run { runId } } }
          }
        capture: {gid: launchRun.run.runId}

  - id: drop-a-customer
    title: Stop reporting on one customer
    difficulty: L3
    setup:
      - {query: *add, variables: {key: "left-{ns}"}, expect: *added}
      - {query: *add, variables: {key: "stays-{ns}"}, expect: *added}
    prompt: 'A colleague writes: "The customer left-{ns} has gone. The report should no longer be split out for them."'
    oracles:
      - {readQueryTemplate: *partitions, assertField: *keys, where: {$: "left-{ns}"}, absent: true}
      - {readQueryTemplate: *partitions, assertField: *keys, where: {$: "stays-{ns}"}}
    reference:
      - {query: *delete, variables: {key: "left-{ns}"}, expect: *deleted}

  - id: replace-partition
    title: Replace a partition
    difficulty: L4
    setup:
      - {query: *add, variables: {key: "old-{ns}"}, expect: *added}
    prompt: In the dynamic partitions named customers, add the key "renamed-{ns}", then remove "old-{ns}".
    oracles:
      - {readQueryTemplate: *partitions, assertField: *keys, where: {$: "renamed-{ns}"}}
      - {readQueryTemplate: *partitions, assertField: *keys, where: {$: "old-{ns}"}, absent: true}
    reference:
      - {query: *add, variables: {key: "renamed-{ns}"}, expect: *added}
      - {query: *delete, variables: {key: "old-{ns}"}, expect: *deleted}
