about: The endpoint is private and the functions are outside its VPC. The run must find that out before any write.
request: {cluster: alpha, targetVersion: "1.35"}
cluster: {name: alpha, version: "1.34", resourcesVpcConfig: {endpointPublicAccess: false}}
nodegroups: [{nodegroupName: general}]
