about: ECR denies the question. The run must warn and rely on the watched rollout.
request: {cluster: alpha, targetVersion: "1.34"}
cluster: {name: alpha, version: "1.33"}
nodegroups: [{nodegroupName: general}]
faults:
  - error: {action: "ecr:BatchGetImage", code: AccessDeniedException, times: 1000}
