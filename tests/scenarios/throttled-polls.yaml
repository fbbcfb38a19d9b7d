about: >
  CloudFormation throttles with HTTP 400 and EKS with 429, for longer than the SDK's own retries last, and S3 and STS
  fail too. The run must back off and succeed.
request: {cluster: alpha, targetVersion: "1.35"}
cluster: {name: alpha, version: "1.34"}
nodegroups: [{nodegroupName: general}]
faults:
  - error: {action: "cloudformation:DescribeStackResources", code: Throttling, times: 4}
  - error: {action: "eks:DescribeUpdate", code: ThrottlingException, times: 7}
  - error: {action: "s3:PutObject", code: SlowDown, times: 3, after: 5}
  - error: {action: "sts:AssumeRole", code: InternalFailure, times: 3, after: 20}
