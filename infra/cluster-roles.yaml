AWSTemplateFormatVersion: "2010-09-09"
Description: The two roles through which eks-stepup reaches the clusters of one account

Parameters:
  DeploymentAccount:
    Type: String
    AllowedPattern: "[0-9]{12}"
    Description: The account in which eks-stepup is deployed.
  BucketName:
    Type: String
    Description: That deployment's BucketName output.
  ClusterNames:
    Type: CommaDelimitedList
    Description: The clusters in this account, in any region, that runs may change. A name may contain * as a wildcard.
  StackNames:
    Type: CommaDelimitedList
    Default: eksctl-*
    Description: The CloudFormation stacks that runs may update. A name may contain * as a wildcard.
  ScalingGroupNames:
    Type: CommaDelimitedList
    Default: eksctl-*
    Description: The self-managed Auto Scaling groups whose nodes runs may replace. A name may contain * as a wildcard.
  ParameterPaths:
    Type: CommaDelimitedList
    Default: /eks-stepup/*
    Description: Your own SSM parameters that runs may read, for imageParameter and for stacks that take one.
  TemplateBuckets:
    Type: CommaDelimitedList
    Default: ""
    Description: The S3 buckets that hold the templates of your nested stacks. A name may contain * as a wildcard.
  StackPolicyArn:
    Type: String
    Default: ""
    Description: A managed policy of yours for the operator role, with whatever else your stacks need to read.
  RolePrefix:
    Type: String
    Default: stepup
    AllowedPattern: "[A-Za-z0-9_+=.@-]{1,50}"
    Description: Names the two cluster roles, PREFIX-reader and PREFIX-operator. Each deployment in an account needs its own.
  PermissionsBoundaryArn:
    Type: String
    Default: ""
    Description: A permissions boundary for every role that this template makes.

Conditions:
  HasBoundary: !Not [!Equals [!Ref PermissionsBoundaryArn, ""]]
  HasStackPolicy: !Not [!Equals [!Ref StackPolicyArn, ""]]
  HasTemplateBuckets: !Not [!Equals [!Join ["", !Ref TemplateBuckets], ""]]

Resources:
  # Each trusts the deployment's functions by the path of their roles, and needs an access entry in every cluster.

  ReaderRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: !Sub ${RolePrefix}-reader
      ManagedPolicyArns: [!Ref ReadClusters]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sts:AssumeRole
            Principal:
              AWS: !Sub arn:${AWS::Partition}:iam::${DeploymentAccount}:root
            Condition:
              ArnLike:
                aws:PrincipalArn: !Sub arn:${AWS::Partition}:iam::${DeploymentAccount}:role/eks-stepup/${RolePrefix}/reads/*

  OperatorRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: !Sub ${RolePrefix}-operator
      # A policy holds 6,144 characters, so each list of names has its own.
      ManagedPolicyArns:
        - !Ref ReadClusters
        - !Ref ReadForStacks
        - !Ref ChangeControlPlanes
        - !Ref ChangeNodegroups
        - !Ref ChangeAddons
        - !Ref ChangeScalingGroups
        - !Ref ChangeStacks
        - !Ref ChangeClusters
        - !If [HasStackPolicy, !Ref StackPolicyArn, !Ref AWS::NoValue]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sts:AssumeRole
            Principal:
              AWS: !Sub arn:${AWS::Partition}:iam::${DeploymentAccount}:root
            Condition:
              ArnLike:
                aws:PrincipalArn: !Sub arn:${AWS::Partition}:iam::${DeploymentAccount}:role/eks-stepup/${RolePrefix}/changes/*

  ReadClusters:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Reads clusters, their stacks, and what AWS offers for them
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action:
              - autoscaling:DescribeAutoScalingGroups
              - autoscaling:DescribeAutoScalingInstances
              - autoscaling:DescribeInstanceRefreshes
              - cloudformation:DescribeChangeSet
              - cloudformation:DescribeStackEvents
              - cloudformation:DescribeStackResources
              - cloudformation:DescribeStacks
              - cloudformation:GetTemplate
              - cloudformation:ListExports
              - cloudformation:ListStackResources
              - cloudwatch:DescribeAlarmHistory
              - cloudwatch:DescribeAlarms
              - ec2:DescribeImages
              - ec2:DescribeInstanceTypes
              - ec2:DescribeInstances
              - ec2:DescribeLaunchTemplateVersions
              - ec2:DescribeSubnets
              - ec2:GetConsoleOutput
              - ecr:DescribePullThroughCacheRules
              - eks:DescribeAccessEntry
              - eks:DescribeAddon
              - eks:DescribeAddonConfiguration
              - eks:DescribeAddonVersions
              - eks:DescribeCluster
              - eks:DescribeClusterVersions
              - eks:DescribeInsight
              - eks:DescribeInsightsRefresh
              - eks:DescribeNodegroup
              - eks:DescribeUpdate
              - eks:ListAddons
              - eks:ListClusters
              - eks:ListInsights
              - eks:ListNodegroups
              - eks:ListUpdates
              - eks:StartInsightsRefresh
              - servicequotas:GetServiceQuota
            Resource: "*"
          - Effect: Allow
            Action: iam:SimulatePrincipalPolicy
            Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/${RolePrefix}-operator
          - Effect: Allow
            Action: lambda:InvokeFunction
            Resource: !Sub arn:${AWS::Partition}:lambda:*:*:function:${RolePrefix}-relay-*
          - Effect: Allow
            Action: ecr:BatchGetImage
            Resource:
              - !Sub arn:${AWS::Partition}:ecr:*:*:repository/*kube-proxy*
              - !Sub arn:${AWS::Partition}:ecr:*:*:repository/*coredns*
              - !Sub arn:${AWS::Partition}:ecr:*:*:repository/*amazon-k8s-cni*
          - Effect: Allow
            Action: [ssm:GetParameters, ssm:GetParametersByPath]
            Resource: !Sub arn:${AWS::Partition}:ssm:*::parameter/aws/service/*
          - Effect: Allow
            Action: ssm:GetParameters
            Resource: !Sub arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:parameter/eks-stepup/policy/*
          - Effect: Allow
            Action: ssm:GetParameters
            Resource: !Sub arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:parameter/eks-stepup/versions/*
          - Effect: Allow
            Action: ssm:GetParameters
            Resource: !Split
              - ","
              - !Sub
                - arn:*:ssm:*:*:parameter${Names}
                - Names: !Join [",arn:*:ssm:*:*:parameter", !Ref ParameterPaths]

  # A stack without a service role is updated with the operator's permissions, and reads what does not change too.
  ReadForStacks:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Reads what CloudFormation looks up while it updates a stack
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action:
              - autoscaling:DescribeLifecycleHooks
              - autoscaling:DescribeNotificationConfigurations
              - autoscaling:DescribeScalingActivities
              - ec2:DescribeAccountAttributes
              - ec2:DescribeAddresses
              - ec2:DescribeAvailabilityZones
              - ec2:DescribeKeyPairs
              - ec2:DescribeLaunchTemplates
              - ec2:DescribeNetworkAcls
              - ec2:DescribeSecurityGroups
              - ec2:DescribeVolumes
              - ec2:DescribeVpcAttribute
              - ec2:DescribeVpcs
              - eks:DescribeFargateProfile
              - eks:DescribePodIdentityAssociation
              - eks:ListPodIdentityAssociations
              - events:DescribeRule
              - iam:GetInstanceProfile
              - iam:GetOpenIDConnectProvider
              - iam:GetRole
              - kms:DescribeKey
              - logs:DescribeLogGroups
              - route53:GetHostedZone
              - sqs:GetQueueAttributes
            Resource: "*"
          - Effect: Allow
            Action: s3:GetObject
            Resource: !Sub arn:${AWS::Partition}:s3:::${BucketName}/templates/*
          - !If
            - HasTemplateBuckets
            - Effect: Allow
              Action: s3:GetObject
              Resource: !Split
                - ","
                - !Sub
                  - arn:*:s3:::${Names}/*
                  - Names: !Join ["/*,arn:*:s3:::", !Ref TemplateBuckets]
            - !Ref AWS::NoValue

  # Join's delimiter must be literal, hence the wildcards. EKS never acts across accounts.
  ChangeControlPlanes:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Updates the control planes of the named clusters
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: eks:UpdateClusterVersion
            Resource: !Split
              - ","
              - !Sub
                - arn:*:eks:*:*:cluster/${Names}
                - Names: !Join [",arn:*:eks:*:*:cluster/", !Ref ClusterNames]

  ChangeNodegroups:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Updates the node groups of the named clusters
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # CloudFormation's handler for a node group needs the last two.
          - Effect: Allow
            Action: [eks:UpdateNodegroupVersion, eks:UpdateNodegroupConfig, eks:TagResource, eks:UntagResource]
            Resource: !Split
              - ","
              - !Sub
                - arn:*:eks:*:*:nodegroup/${Names}/*
                - Names: !Join ["/*,arn:*:eks:*:*:nodegroup/", !Ref ClusterNames]

  ChangeAddons:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Updates the add-ons of the named clusters
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: eks:UpdateAddon
            Resource: !Split
              - ","
              - !Sub
                - arn:*:eks:*:*:addon/${Names}/*
                - Names: !Join ["/*,arn:*:eks:*:*:addon/", !Ref ClusterNames]

  ChangeScalingGroups:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Replaces the instances of the named Auto Scaling groups
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action:
              - autoscaling:ResumeProcesses
              - autoscaling:SuspendProcesses
              - autoscaling:TerminateInstanceInAutoScalingGroup
              - autoscaling:UpdateAutoScalingGroup
            Resource: !Split
              - ","
              - !Sub
                - arn:*:autoscaling:*:*:autoScalingGroup:*:autoScalingGroupName/${Names}
                - Names: !Join [",arn:*:autoscaling:*:*:autoScalingGroup:*:autoScalingGroupName/", !Ref ScalingGroupNames]

  ChangeStacks:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Updates the named stacks
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # A change set sends the stack's tags again.
          - Effect: Allow
            Action:
              - cloudformation:CreateChangeSet
              - cloudformation:DeleteChangeSet
              - cloudformation:ExecuteChangeSet
              - cloudformation:TagResource
              - cloudformation:UntagResource
            Resource: !Split
              - ","
              - !Sub
                - arn:*:cloudformation:*:*:stack/${Names}/*
                - Names: !Join ["/*,arn:*:cloudformation:*:*:stack/", !Ref StackNames]
          - Effect: Allow
            Action: cloudformation:CreateChangeSet
            Resource: !Sub arn:${AWS::Partition}:cloudformation:*:aws:transform/*

  ChangeClusters:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Passes roles, makes launch template versions, publishes versions, and launches and terminates canaries
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # An add-on's role must be sent again with each update, and a canary has its group's.
          - Effect: Allow
            Action: iam:PassRole
            Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/*
            Condition:
              StringEquals: {iam:PassedToService: [eks.amazonaws.com, !Sub "ec2.${AWS::URLSuffix}"]}
          - Effect: Allow
            Action: [ec2:CreateLaunchTemplateVersion, ec2:ModifyLaunchTemplate]
            Resource: "*"
          - Effect: Allow
            Action: [ssm:GetParametersByPath, ssm:PutParameter]
            Resource: !Sub arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:parameter/eks-stepup/versions/*
          - Effect: Allow
            Action: ec2:RunInstances
            Resource: "*"
            Condition:
              "Null": {ec2:LaunchTemplate: "false"}
          # A launch template can name these too, and they have no such key. None launches anything by itself.
          - Effect: Allow
            Action: ec2:RunInstances
            Resource:
              - !Sub arn:${AWS::Partition}:ec2:*:*:secondary-interface/*
              - !Sub arn:${AWS::Partition}:ec2:*:*:secondary-subnet/*
              - !Sub arn:${AWS::Partition}:ec2:*:*:spot-instances-request/*
              - !Sub arn:${AWS::Partition}:elastic-inference:*:*:elastic-inference-accelerator/*
              - !Sub arn:${AWS::Partition}:license-manager:*:*:license-configuration:*
              - !Sub arn:${AWS::Partition}:resource-groups:*:*:group/*
          - Effect: Allow
            Action: ec2:CreateTags
            Resource: "*"
            Condition:
              StringEquals: {ec2:CreateAction: RunInstances}
          # A canary's volumes may be encrypted with a key of yours.
          - Effect: Allow
            Action: [kms:CreateGrant, kms:Decrypt, kms:DescribeKey, kms:GenerateDataKeyWithoutPlaintext, kms:ReEncrypt*]
            Resource: "*"
            Condition:
              StringLike: {kms:ViaService: ec2.*.amazonaws.com}
          - Effect: Allow
            Action: ec2:TerminateInstances
            Resource: "*"
            Condition:
              StringLike: {"aws:ResourceTag/eks-stepup:canary": !Ref ClusterNames}

Outputs:
  ReaderRoleArn:
    Value: !GetAtt ReaderRole.Arn
  OperatorRoleArn:
    Value: !GetAtt OperatorRole.Arn
