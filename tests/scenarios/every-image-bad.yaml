about: >
  No candidate joins. The run must fail with their boot output, the proxy password masked, the old nodes untouched and no
  canary left.
request: {cluster: shop, targetVersion: "1.35"}
cluster: {name: shop, version: "1.34"}
nodegroups:
  - nodegroupName: ubuntu
    amiType: CUSTOM
    launchTemplate: {id: lt-0a000000000000001, version: "3"}
launchTemplateVersions:
  - LaunchTemplateId: lt-0a000000000000001
    VersionNumber: 3
    LaunchTemplateData: {ImageId: ami-0a000000000000001, InstanceType: m6i.large, UserData: IyEvYmluL2Jhc2gKYm9vdHN0cmFwIHNob3AK}
images:
  - ImageId: ami-0a000000000000001
    Name: ubuntu-eks/k8s_1.34/images/hvm-ssd-gp3/ubuntu-noble-24.04-amd64-server-20260612
    OwnerId: "099720109477"
    CreationDate: "2026-06-12T08:00:00.000Z"
  - ImageId: ami-0b000000000000001
    Name: ubuntu-eks/k8s_1.35/images/hvm-ssd-gp3/ubuntu-noble-24.04-amd64-server-20261001
    OwnerId: "099720109477"
    CreationDate: "2026-10-01T08:00:00.000Z"
  - ImageId: ami-0b000000000000002
    Name: ubuntu-eks/k8s_1.35/images/hvm-ssd-gp3/ubuntu-noble-24.04-amd64-server-20261006
    OwnerId: "099720109477"
    CreationDate: "2026-10-06T08:00:00.000Z"
  - ImageId: ami-0b000000000000003
    Name: ubuntu-eks/k8s_1.35/images/hvm-ssd-gp3/ubuntu-noble-24.04-amd64-server-20261011
    OwnerId: "099720109477"
    CreationDate: "2026-10-11T08:00:00.000Z"
faults:
  - neverJoins: {image: ami-0b000000000000001, consoleOutput: "curl: (56) Proxy CONNECT aborted: http://shop:hunter2@proxy.example:3128"}
  - neverJoins: {image: ami-0b000000000000002, consoleOutput: "curl: (56) Proxy CONNECT aborted: http://shop:hunter2@proxy.example:3128"}
  - neverJoins: {image: ami-0b000000000000003, consoleOutput: "curl: (56) Proxy CONNECT aborted: http://shop:hunter2@proxy.example:3128"}
