about: >
  Nothing says which in-house image comes next. The run must stop before the control plane moves.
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
  - {ImageId: ami-0a000000000000001, Name: golden-7}
