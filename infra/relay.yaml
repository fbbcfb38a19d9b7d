AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: The relay through which eks-stepup reaches the private clusters of one VPC

Parameters:
  Name:
    Type: String
    AllowedPattern: "[A-Za-z0-9_-]{1,30}"
    Description: Tells this relay from others. The function is called PREFIX-relay-NAME.
  ClusterEndpoints:
    Type: CommaDelimitedList
    Description: The API server endpoints of the clusters that it may dial, as `aws eks describe-cluster` gives them.
  SubnetIds:
    Type: List<AWS::EC2::Subnet::Id>
    Description: Subnets in the clusters' VPC. They need no NAT gateway and no VPC endpoints.
  SecurityGroupIds:
    Type: List<AWS::EC2::SecurityGroup::Id>
    Description: Security groups that the clusters' own security groups admit on port 443.
  ClusterAccount:
    Type: String
    Default: ""
    AllowedPattern: "([0-9]{12})?"
    Description: The clusters' account, if it is not this one, as in a shared VPC.
  RolePrefix:
    Type: String
    Default: stepup
    AllowedPattern: "[A-Za-z0-9_-]{1,27}"
    Description: The deployment's RolePrefix.
  Architecture:
    Type: String
    Default: x86_64
    AllowedValues: [x86_64, arm64]
    Description: What the function was built for.
  PermissionsBoundaryArn:
    Type: String
    Default: ""
    Description: A permissions boundary for the function's role.

Conditions:
  HasBoundary: !Not [!Equals [!Ref PermissionsBoundaryArn, ""]]
  HasClusterAccount: !Not [!Equals [!Ref ClusterAccount, ""]]

Resources:
  RelayFunction:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${RolePrefix}-relay-${Name}
      CodeUri: ../target/lambda/relay/
      Runtime: provided.al2023
      Handler: bootstrap
      Architectures: [!Ref Architecture]
      MemorySize: 512
      Timeout: 60
      Role: !GetAtt RelayRole.Arn
      VpcConfig: {SubnetIds: !Ref SubnetIds, SecurityGroupIds: !Ref SecurityGroupIds}
      Environment:
        Variables:
          STEPUP_ENDPOINTS: !Join [",", !Ref ClusterEndpoints]

  # Lambda itself needs this role to make the function's network interfaces. The function's code may do nothing with it.
  RelayRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sts:AssumeRole
            Principal: {Service: lambda.amazonaws.com}
      ManagedPolicyArns:
        - !Sub arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaVPCAccessExecutionRole
      Policies:
        - PolicyName: nothing-for-the-code
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Deny
                Action: ec2:*
                Resource: "*"
                Condition:
                  ArnEquals:
                    lambda:SourceFunctionArn: !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${RolePrefix}-relay-${Name}

  ReaderPermission:
    Type: AWS::Lambda::Permission
    Condition: HasClusterAccount
    Properties:
      FunctionName: !Ref RelayFunction
      Action: lambda:InvokeFunction
      Principal: !Sub arn:${AWS::Partition}:iam::${ClusterAccount}:role/${RolePrefix}-reader

  OperatorPermission:
    Type: AWS::Lambda::Permission
    Condition: HasClusterAccount
    Properties:
      FunctionName: !Ref RelayFunction
      Action: lambda:InvokeFunction
      Principal: !Sub arn:${AWS::Partition}:iam::${ClusterAccount}:role/${RolePrefix}-operator

Outputs:
  RelayArn:
    Description: Put this in each cluster's standing policy, as its relay
    Value: !GetAtt RelayFunction.Arn
