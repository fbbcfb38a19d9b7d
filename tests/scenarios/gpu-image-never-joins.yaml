about: >
  The GPU image never joins, while the plain one of the same day does. The run must halt with the release and its boot
  output, and leave the other GPU groups alone. The empty one proves nothing.
request: {cluster: shop, targetVersion: "1.35"}
cluster: {name: shop, version: "1.34"}
nodegroups:
  - {nodegroupName: cpu, scalingConfig: {desiredSize: 1}}
  - {nodegroupName: gpu, amiType: AL2023_x86_64_NVIDIA}
  - {nodegroupName: gpu-b, amiType: AL2023_x86_64_NVIDIA, scalingConfig: {desiredSize: 3}}
  - {nodegroupName: gpu-spare, amiType: AL2023_x86_64_NVIDIA, scalingConfig: {desiredSize: 0}}
parameters:
  /aws/service/eks/optimized-ami/1.35/amazon-linux-2023/x86_64/nvidia/recommended/image_id: ami-0d000000000000001
  /aws/service/eks/optimized-ami/1.35/amazon-linux-2023/x86_64/nvidia/amazon-eks-node-1.35-v20261101/image_id: ami-0d000000000000001
faults:
  - neverJoins: {image: ami-0d000000000000001, consoleOutput: "nvidia: probe of 0000:00:1e.0 failed with error -1"}
