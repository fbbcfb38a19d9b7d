about: >
  An in-house image for each hop comes from an SSM parameter, and EKS does not update the version of the group. Each
  launch template version must differ from the last in its image alone, and EKS must get no Kubernetes version.
request: {cluster: shop, targetVersion: "1.36", nodegroups: {ubuntu: {imageParameter: "/golden/{version}"}}}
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
  - {ImageId: ami-0a000000000000001, Name: golden-7}
  - {ImageId: ami-0c000000000000035, Name: golden-8, kubeletVersion: v1.35.3}
  - {ImageId: ami-0c000000000000036, Name: golden-9, kubeletVersion: v1.36.1}
parameters: {/golden/1.35: ami-0c000000000000035, /golden/1.36: ami-0c000000000000036}
faults:
  - staleGroupVersion: true
