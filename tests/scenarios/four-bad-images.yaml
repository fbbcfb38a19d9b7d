about: >
  The four newest Ubuntu images never join, and the one before them does. The run must step back to it, after the current
  image has shown that the fault is theirs. Pods that land on a canary are evicted.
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
  - ImageId: ami-0b000000000000004
    Name: ubuntu-eks/k8s_1.35/images/hvm-ssd-gp3/ubuntu-noble-24.04-amd64-server-20261016
    OwnerId: "099720109477"
    CreationDate: "2026-10-16T08:00:00.000Z"
  - ImageId: ami-0b000000000000005
    Name: ubuntu-eks/k8s_1.35/images/hvm-ssd-gp3/ubuntu-noble-24.04-amd64-server-20261021
    OwnerId: "099720109477"
    CreationDate: "2026-10-21T08:00:00.000Z"
faults:
  - neverJoins: {image: ami-0b000000000000002, consoleOutput: "ERROR: timed out configuring the kubelet snap"}
  - neverJoins: {image: ami-0b000000000000003, consoleOutput: "ERROR: timed out configuring the kubelet snap"}
  - neverJoins: {image: ami-0b000000000000004, consoleOutput: "ERROR: timed out configuring the kubelet snap"}
  - neverJoins: {image: ami-0b000000000000005, consoleOutput: "ERROR: timed out configuring the kubelet snap"}
  - strayPod: true
