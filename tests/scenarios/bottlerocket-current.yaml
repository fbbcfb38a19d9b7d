about: >
  `current` must bring Bottlerocket the newest image of the same minor, and leave the up-to-date groups alone.
request: {cluster: alpha, targetVersion: current}
cluster: {name: alpha, version: "1.35"}
nodegroups:
  - {nodegroupName: general}
  - {nodegroupName: rocket, amiType: BOTTLEROCKET_x86_64, releaseVersion: 1.9.2-f602f3a8}
  - {nodegroupName: windows, amiType: WINDOWS_CORE_2022_x86_64}
  - {nodegroupName: no-windows, amiType: WINDOWS_CORE_2022_x86_64, scalingConfig: {desiredSize: 0}}
  - {nodegroupName: old-windows, amiType: WINDOWS_FULL_2019_x86_64, releaseVersion: 1.35-2026.03.10}
