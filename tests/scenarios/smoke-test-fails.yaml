about: >
  The owner's smoke test passes before the hop. After the first group it runs for two minutes and fails, so the second
  group must not start.
request:
  cluster: shop
  targetVersion: "1.35"
  hooks: [{function: stepup-hook-smoke, at: [beforeHop, afterFirstGroup]}]
cluster: {name: shop, version: "1.34"}
nodegroups:
  - {nodegroupName: small, scalingConfig: {desiredSize: 2}}
  - {nodegroupName: big, scalingConfig: {desiredSize: 6}}
hooks:
  stepup-hook-smoke:
    - {status: SUCCEEDED}
    - {status: IN_PROGRESS, retryAfterSeconds: 120}
    - {status: FAILED, message: checkout returned 500}
