AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: eks-stepup, which upgrades Amazon EKS clusters with nobody watching

Parameters:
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
  HookFunctions:
    Type: CommaDelimitedList
    Default: stepup-hook-*
    Description: The Lambda functions in this account and region that runs may call as hooks. A name may contain * as a wildcard.
  RolePrefix:
    Type: String
    Default: stepup
    AllowedPattern: "[A-Za-z0-9_+=.@-]{1,50}"
    Description: Names the two cluster roles, PREFIX-reader and PREFIX-operator. Each deployment in an account needs its own.
  StackRoles:
    Type: String
    Default: ""
    Description: The service roles whose stacks runs may update, by name or ARN and separated by commas. * is a wildcard.
  ClusterAccounts:
    Type: CommaDelimitedList
    Default: ""
    Description: The other accounts whose clusters runs may reach. Each needs cluster-roles.yaml.
  NotificationEmail:
    Type: String
    Default: ""
    Description: An address to subscribe to the topic.
  ScheduleExpression:
    Type: String
    Default: ""
    Description: When to start a run, such as cron(0 2 ? * MON-THU *). Leave it empty for no schedule.
  ScheduleTimeZone:
    Type: String
    Default: UTC
    Description: The schedule's IANA time zone.
  ScheduleRequest:
    Type: String
    Default: ""
    AllowedPattern: (\{.*\})?
    Description: 'The schedule''s request, such as {"cluster": "shop", "targetVersion": "latest-1"}.'
  Architecture:
    Type: String
    Default: x86_64
    AllowedValues: [x86_64, arm64]
    Description: What the functions were built for.
  SubnetIds:
    Type: CommaDelimitedList
    Default: ""
    Description: Subnets from which the functions reach a private cluster endpoint. Leave it empty to run outside a VPC.
  SecurityGroupIds:
    Type: CommaDelimitedList
    Default: ""
    Description: The functions' security groups in those subnets.
  PermissionsBoundaryArn:
    Type: String
    Default: ""
    Description: A permissions boundary for every role that this template makes.
  LogRetentionDays:
    Type: Number
    Default: 90
    AllowedValues: [7, 14, 30, 60, 90, 180, 365, 731, 1827, 3653]

Rules:
  AScheduleHasARequest:
    RuleCondition: !Not [!Equals [!Ref ScheduleExpression, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref ScheduleRequest, ""]]
        AssertDescription: ScheduleExpression needs a ScheduleRequest.

Conditions:
  HasBoundary: !Not [!Equals [!Ref PermissionsBoundaryArn, ""]]
  HasEmail: !Not [!Equals [!Ref NotificationEmail, ""]]
  HasOtherAccounts: !Not [!Equals [!Join ["", !Ref ClusterAccounts], ""]]
  HasSchedule: !Not [!Equals [!Ref ScheduleExpression, ""]]
  HasVpc: !Not [!Equals [!Join ["", !Ref SubnetIds], ""]]

Globals:
  Function:
    Runtime: provided.al2023
    Handler: bootstrap
    Architectures: [!Ref Architecture]
    # The definitions name versions, and old ones are kept, so a run ends on the release that it began on.
    AutoPublishAlias: live
    PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
    VpcConfig: !If [HasVpc, {SubnetIds: !Ref SubnetIds, SecurityGroupIds: !Ref SecurityGroupIds}, !Ref AWS::NoValue]
    # Those that list nodes or pods have more of both: see docs/reference/performance.md.
    MemorySize: 128
    # Every timeout must stay below the lock's quiet period of 360 s.
    Timeout: 120
    LoggingConfig:
      LogGroup: !Ref FunctionLogs
    Environment:
      Variables:
        STEPUP_STACK: !Ref AWS::StackName
        STEPUP_STATE_MACHINE: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-upgrade
        STEPUP_FLEET_MACHINE: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-fleet
        STEPUP_TOPIC: !Ref Topic
        STEPUP_STACK_ROLES: !Ref StackRoles
        STEPUP_BUCKET: !Ref Bucket
        STEPUP_READER_ROLE: !Sub ${RolePrefix}-reader
        STEPUP_OPERATOR_ROLE: !Sub ${RolePrefix}-operator

Resources:
  # State machines

  UpgradeStateMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: !Sub ${AWS::StackName}-upgrade
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      DefinitionUri: ../statemachine/upgrade.asl.json
      DefinitionSubstitutions:
        Partition: !Ref AWS::Partition
        LegStateMachine: !Ref LegVersion
        HoldFunction: !Ref HoldFunction.Version
        NotifyFunction: !Ref NotifyFunction.Version
        PlanFunction: !Ref PlanFunction.Version
        GateFunction: !Ref GateFunction.Version
        TidyUpFunction: !Ref TidyUpFunction.Version
        ReportFunction: !Ref ReportFunction.Version
      Policies:
        - Statement:
            - Effect: Allow
              Action: lambda:InvokeFunction
              Resource:
                - !Sub ${PlanFunction.Arn}:*
                - !Sub ${GateFunction.Arn}:*
                - !Sub ${TidyUpFunction.Arn}:*
                - !Sub ${ReportFunction.Arn}:*
                - !Sub ${HoldFunction.Arn}:*
                - !Sub ${NotifyFunction.Arn}:*
            - Effect: Allow
              Action: states:StartExecution
              Resource: [!Ref LegStateMachine, !Sub "${LegStateMachine}:*"]
            - Effect: Allow
              Action: [states:DescribeExecution, states:StopExecution]
              Resource: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${LegStateMachine.Name}:*
            # Step Functions learns of a child's end through this rule.
            - Effect: Allow
              Action: [events:PutRule, events:PutTargets, events:DescribeRule]
              Resource: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/StepFunctionsGetEventsForStepFunctionsExecutionRule

  LegStateMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: !Sub ${AWS::StackName}-leg
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      DefinitionUri: ../statemachine/leg.asl.json
      DefinitionSubstitutions:
        Partition: !Ref AWS::Partition
        TriggerUpdateFunction: !Ref TriggerUpdateFunction.Version
        PollUpdateFunction: !Ref PollUpdateFunction.Version
        VerifyVersionFunction: !Ref VerifyVersionFunction.Version
        ResolveKubeProxyFunction: !Ref ResolveKubeProxyFunction.Version
        UpdateAddonFunction: !Ref UpdateAddonFunction.Version
        UpdateNodegroupFunction: !Ref UpdateNodegroupFunction.Version
        CheckHealthFunction: !Ref CheckHealthFunction.Version
        RunHookFunction: !Ref RunHookFunction.Version
      Policies:
        - Statement:
            - Effect: Allow
              Action: lambda:InvokeFunction
              Resource:
                - !Sub ${TriggerUpdateFunction.Arn}:*
                - !Sub ${PollUpdateFunction.Arn}:*
                - !Sub ${VerifyVersionFunction.Arn}:*
                - !Sub ${ResolveKubeProxyFunction.Arn}:*
                - !Sub ${UpdateAddonFunction.Arn}:*
                - !Sub ${UpdateNodegroupFunction.Arn}:*
                - !Sub ${CheckHealthFunction.Arn}:*
                - !Sub ${RunHookFunction.Arn}:*

  LegVersion:
    Type: AWS::StepFunctions::StateMachineVersion
    DeletionPolicy: Delete
    UpdateReplacePolicy: Retain
    Properties:
      StateMachineArn: !Ref LegStateMachine
      StateMachineRevisionId: !GetAtt LegStateMachine.StateMachineRevisionId

  FleetStateMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: !Sub ${AWS::StackName}-fleet
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      DefinitionUri: ../statemachine/fleet.asl.json
      DefinitionSubstitutions:
        Partition: !Ref AWS::Partition
        FleetFunction: !Ref FleetFunction.Version
      Policies:
        - Statement:
            - Effect: Allow
              Action: lambda:InvokeFunction
              Resource: !Sub ${FleetFunction.Arn}:*
            # It does its waiting in child executions of itself.
            - Effect: Allow
              Action: states:StartExecution
              Resource: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-fleet
            - Effect: Allow
              Action: [states:DescribeExecution, states:StopExecution]
              Resource: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${AWS::StackName}-fleet:*
            - Effect: Allow
              Action: [events:PutRule, events:PutTargets, events:DescribeRule]
              Resource: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/StepFunctionsGetEventsForStepFunctionsExecutionRule

  # Functions. SAM gives each a role of its own, whose path says which cluster role trusts it.
  # SAM publishes no version for a changed parameter, so VersionDescription holds those that a version depends on.

  PlanFunction:
    Type: AWS::Serverless::Function
    UpdateReplacePolicy: Retain
    Properties:
      CodeUri: ../target/lambda/plan/
      MemorySize: 1024
      Timeout: 300
      AutoPublishAliasAllProperties: true
      VersionDescription: !Join [" ", [!Ref RolePrefix, !Ref StackRoles, !Join ["", !Ref SubnetIds], !Join ["", !Ref SecurityGroupIds]]]
      RolePath: !Sub /eks-stepup/${RolePrefix}/reads/
      Policies: [!Ref ReadRecords, !Ref AssumeReader, !Ref TakeLock, !Ref WriteJournal, !Ref WritePlan, !Ref WriteWatch, !Ref CallHooks]

  GateFunction:
    Type: AWS::Serverless::Function
    UpdateReplacePolicy: Retain
    Properties:
      CodeUri: ../target/lambda/gate/
      MemorySize: 1024
      Timeout: 300
      AutoPublishAliasAllProperties: true
      VersionDescription: !Join [" ", [!Ref RolePrefix, !Ref StackRoles, !Join ["", !Ref SubnetIds], !Join ["", !Ref SecurityGroupIds]]]
      RolePath: !Sub /eks-stepup/${RolePrefix}/reads/
      Policies: [!Ref ReadRecords, !Ref AssumeReader, !Ref WritePlan, !Ref WriteWatch]

  TriggerUpdateFunction:
    Type: AWS::Serverless::Function
    UpdateReplacePolicy: Retain
    Properties:
      CodeUri: ../target/lambda/trigger-update/
      AutoPublishAliasAllProperties: true
      VersionDescription: !Join [" ", [!Ref RolePrefix, !Ref StackRoles, !Join ["", !Ref SubnetIds], !Join ["", !Ref SecurityGroupIds]]]
      RolePath: !Sub /eks-stepup/${RolePrefix}/changes/
      Policies: [!Ref ReadRecords, !Ref AssumeOperator, !Ref WriteJournal, !Ref WriteTemplates]

  PollUpdateFunction:
    Type: AWS::Serverless::Function
    UpdateReplacePolicy: Retain
    Properties:
      CodeUri: ../target/lambda/poll-update/
      MemorySize: 512
      Timeout: 300
      AutoPublishAliasAllProperties: true
      VersionDescription: !Join [" ", [!Ref RolePrefix, !Ref StackRoles, !Join ["", !Ref SubnetIds], !Join ["", !Ref SecurityGroupIds]]]
      RolePath: !Sub /eks-stepup/${RolePrefix}/reads/
      Policies: [!Ref ReadRecords, !Ref AssumeReader, !Ref WriteJournal]

  VerifyVersionFunction:
    Type: AWS::Serverless::Function
    UpdateReplacePolicy: Retain
    Properties:
      CodeUri: ../target/lambda/verify-version/
      AutoPublishAliasAllProperties: true
      VersionDescription: !Join [" ", [!Ref RolePrefix, !Ref StackRoles, !Join ["", !Ref SubnetIds], !Join ["", !Ref SecurityGroupIds]]]
      RolePath: !Sub /eks-stepup/${RolePrefix}/reads/
      Policies: [!Ref ReadRecords, !Ref AssumeReader]

  ResolveKubeProxyFunction:
    Type: AWS::Serverless::Function
    UpdateReplacePolicy: Retain
    Properties:
      CodeUri: ../target/lambda/resolve-kube-proxy/
      MemorySize: 512
      Timeout: 300
      AutoPublishAliasAllProperties: true
      VersionDescription: !Join [" ", [!Ref RolePrefix, !Ref StackRoles, !Join ["", !Ref SubnetIds], !Join ["", !Ref SecurityGroupIds]]]
      RolePath: !Sub /eks-stepup/${RolePrefix}/reads/
      Policies: [!Ref ReadRecords, !Ref AssumeReader]

  UpdateAddonFunction:
    Type: AWS::Serverless::Function
    UpdateReplacePolicy: Retain
    Properties:
      CodeUri: ../target/lambda/update-addon/
      MemorySize: 512
      Timeout: 300
      AutoPublishAliasAllProperties: true
      VersionDescription: !Join [" ", [!Ref RolePrefix, !Ref StackRoles, !Join ["", !Ref SubnetIds], !Join ["", !Ref SecurityGroupIds]]]
      RolePath: !Sub /eks-stepup/${RolePrefix}/changes/
      Policies: [!Ref ReadRecords, !Ref AssumeOperator, !Ref WriteJournal, !Ref WriteTemplates]

  UpdateNodegroupFunction:
    Type: AWS::Serverless::Function
    UpdateReplacePolicy: Retain
    Properties:
      CodeUri: ../target/lambda/update-nodegroup/
      MemorySize: 512
      Timeout: 300
      AutoPublishAliasAllProperties: true
      VersionDescription: !Join [" ", [!Ref RolePrefix, !Ref StackRoles, !Join ["", !Ref SubnetIds], !Join ["", !Ref SecurityGroupIds]]]
      RolePath: !Sub /eks-stepup/${RolePrefix}/changes/
      Policies: [!Ref ReadRecords, !Ref AssumeOperator, !Ref WriteJournal, !Ref WriteTemplates, !Ref WriteWatch]

  CheckHealthFunction:
    Type: AWS::Serverless::Function
    UpdateReplacePolicy: Retain
    Properties:
      CodeUri: ../target/lambda/check-health/
      MemorySize: 512
      Timeout: 300
      AutoPublishAliasAllProperties: true
      VersionDescription: !Join [" ", [!Ref RolePrefix, !Ref StackRoles, !Join ["", !Ref SubnetIds], !Join ["", !Ref SecurityGroupIds]]]
      RolePath: !Sub /eks-stepup/${RolePrefix}/reads/
      Policies: [!Ref ReadRecords, !Ref AssumeReader, !Ref WriteJournal, !Ref WriteWatch]

  RunHookFunction:
    Type: AWS::Serverless::Function
    UpdateReplacePolicy: Retain
    Properties:
      CodeUri: ../target/lambda/run-hook/
      Timeout: 300
      AutoPublishAliasAllProperties: true
      VersionDescription: !Join [" ", [!Ref RolePrefix, !Ref StackRoles, !Join ["", !Ref SubnetIds], !Join ["", !Ref SecurityGroupIds]]]
      RolePath: !Sub /eks-stepup/${RolePrefix}/hooks/
      Policies: [!Ref ReadRecords, !Ref WriteJournal, !Ref CallHooks]

  TidyUpFunction:
    Type: AWS::Serverless::Function
    UpdateReplacePolicy: Retain
    Properties:
      CodeUri: ../target/lambda/tidy-up/
      MemorySize: 512
      Timeout: 300
      AutoPublishAliasAllProperties: true
      VersionDescription: !Join [" ", [!Ref RolePrefix, !Ref StackRoles, !Join ["", !Ref SubnetIds], !Join ["", !Ref SecurityGroupIds]]]
      RolePath: !Sub /eks-stepup/${RolePrefix}/changes/
      Policies: [!Ref ReadRecords, !Ref AssumeOperator, !Ref WriteJournal, !Ref WriteTemplates]

  ReportFunction:
    Type: AWS::Serverless::Function
    UpdateReplacePolicy: Retain
    Properties:
      CodeUri: ../target/lambda/report/
      MemorySize: 512
      Timeout: 300
      AutoPublishAliasAllProperties: true
      VersionDescription: !Join [" ", [!Ref RolePrefix, !Ref StackRoles, !Join ["", !Ref SubnetIds], !Join ["", !Ref SecurityGroupIds]]]
      RolePath: !Sub /eks-stepup/${RolePrefix}/reads/
      Policies: [!Ref ReadRecords, !Ref AssumeReader, !Ref WriteReport, !Ref ReleaseLock, !Ref WriteWatch]

  HoldFunction:
    Type: AWS::Serverless::Function
    UpdateReplacePolicy: Retain
    Properties:
      CodeUri: ../target/lambda/hold/
      AutoPublishAliasAllProperties: true
      VersionDescription: !Join [" ", [!Ref RolePrefix, !Ref StackRoles, !Join ["", !Ref SubnetIds], !Join ["", !Ref SecurityGroupIds]]]
      RolePath: !Sub /eks-stepup/${RolePrefix}/reads/
      Policies: [!Ref ReadRecords, !Ref AssumeReader, !Ref ParkRuns]

  NotifyFunction:
    Type: AWS::Serverless::Function
    UpdateReplacePolicy: Retain
    Properties:
      CodeUri: ../target/lambda/notify/
      MemorySize: 512
      Timeout: 300
      AutoPublishAliasAllProperties: true
      VersionDescription: !Join [" ", [!Ref RolePrefix, !Ref StackRoles, !Join ["", !Ref SubnetIds], !Join ["", !Ref SecurityGroupIds]]]
      RolePath: !Sub /eks-stepup/${RolePrefix}/reads/
      Policies: [!Ref ReadRecords, !Ref AssumeReader, !Ref WriteReport, !Ref SendNotices]
      Events:
        CutShort:
          Type: EventBridgeRule
          Properties:
            Pattern:
              source: [aws.states]
              detail-type: [Step Functions Execution Status Change]
              detail:
                status: [ABORTED, TIMED_OUT, FAILED]
                stateMachineArn:
                  - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-upgrade

  FleetFunction:
    Type: AWS::Serverless::Function
    UpdateReplacePolicy: Retain
    Properties:
      CodeUri: ../target/lambda/fleet/
      MemorySize: 1024
      Timeout: 300
      AutoPublishAliasAllProperties: true
      VersionDescription: !Join [" ", [!Ref RolePrefix, !Ref StackRoles, !Join ["", !Ref SubnetIds], !Join ["", !Ref SecurityGroupIds]]]
      RolePath: !Sub /eks-stepup/${RolePrefix}/reads/
      Policies: [!Ref ReadRecords, !Ref AssumeReader, !Ref DriveRollouts, !Ref SendNotices]
      Events:
        CutShort:
          Type: EventBridgeRule
          Properties:
            Pattern:
              source: [aws.states]
              detail-type: [Step Functions Execution Status Change]
              detail:
                status: [ABORTED, TIMED_OUT, FAILED]
                stateMachineArn:
                  - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-fleet

  StartFunction:
    Type: AWS::Serverless::Function
    UpdateReplacePolicy: Retain
    Properties:
      CodeUri: ../target/lambda/start/
      AutoPublishAliasAllProperties: true
      VersionDescription: !Join [" ", [!Ref RolePrefix, !Ref StackRoles, !Join ["", !Ref SubnetIds], !Join ["", !Ref SecurityGroupIds]]]
      RolePath: !Sub /eks-stepup/${RolePrefix}/starts/
      Policies:
        - Statement:
            - Effect: Allow
              Action: states:StartExecution
              Resource: [!Ref UpgradeStateMachine, !Ref FleetStateMachine]
      Events:
        CleanUp:
          Type: EventBridgeRule
          Properties:
            Pattern:
              source: [aws.states]
              detail-type: [Step Functions Execution Status Change]
              detail:
                status: [ABORTED, TIMED_OUT, FAILED]
                stateMachineArn:
                  - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-upgrade

  FunctionLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}
      RetentionInDays: !Ref LogRetentionDays

  # Schedules

  Schedule:
    Type: AWS::Scheduler::Schedule
    Condition: HasSchedule
    Properties:
      ScheduleExpression: !Ref ScheduleExpression
      ScheduleExpressionTimezone: !Ref ScheduleTimeZone
      FlexibleTimeWindow: {Mode: "OFF"}
      Target:
        Arn: !Ref StartFunction.Alias
        RoleArn: !GetAtt SchedulerRole.Arn
        # A tick that comes hours late is at a time that nobody chose.
        RetryPolicy: {MaximumEventAgeInSeconds: 3600, MaximumRetryAttempts: 10}
        Input: !Sub '{"scheduleArn": "<aws.scheduler.schedule-arn>", "scheduledTime": "<aws.scheduler.scheduled-time>", "request": ${ScheduleRequest}}'

  SchedulerRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sts:AssumeRole
            Principal: {Service: scheduler.amazonaws.com}
            Condition:
              StringEquals: {aws:SourceAccount: !Ref AWS::AccountId}
      Policies:
        - PolicyName: start
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: lambda:InvokeFunction
                Resource: !Ref StartFunction.Alias

  # Notices and alarms

  Topic:
    Type: AWS::SNS::Topic
    Properties:
      DisplayName: eks-stepup

  EmailSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasEmail
    Properties: {TopicArn: !Ref Topic, Protocol: email, Endpoint: !Ref NotificationEmail}

  FailedRunsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A run failed, was cut short or left its cluster incomplete.
      Namespace: eks-stepup
      MetricName: FailedRuns
      Dimensions: [{Name: Deployment, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      Threshold: 0
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Topic]

  StartErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A schedule or an event may not have started its run. Read the log.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref StartFunction}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      Threshold: 0
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Topic]

  NotifyErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A notice may not have been sent. Look at the latest executions.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref NotifyFunction}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      Threshold: 0
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Topic]

  # Plans, journals, reports and locks

  Bucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      VersioningConfiguration: {Status: Enabled}
      LifecycleConfiguration:
        Rules:
          - Status: Enabled
            NoncurrentVersionExpiration: {NoncurrentDays: 90}
            ExpiredObjectDeleteMarker: true
          # A rollout rewrites its state every few minutes.
          - Status: Enabled
            Prefix: fleets/
            NoncurrentVersionExpiration: {NoncurrentDays: 7}
          # Templates can hold secrets, and CloudFormation reads each one once.
          - Status: Enabled
            Prefix: templates/
            ExpirationInDays: 1
            NoncurrentVersionExpiration: {NoncurrentDays: 1}

  BucketPolicy:
    Type: AWS::S3::BucketPolicy
    Properties:
      Bucket: !Ref Bucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt Bucket.Arn, !Sub "${Bucket.Arn}/*"]
            Condition:
              Bool: {aws:SecureTransport: "false"}
          # CloudFormation reads a large template as the operator who submits it.
          - !If
            - HasOtherAccounts
            - Effect: Allow
              Principal: {AWS: !Ref ClusterAccounts}
              Action: s3:GetObject
              Resource: !Sub ${Bucket.Arn}/templates/*
              Condition:
                ArnLike: {aws:PrincipalArn: !Sub "arn:${AWS::Partition}:iam::*:role/${RolePrefix}-operator"}
            - !Ref AWS::NoValue

  # What the functions' own roles may do

  ReadRecords:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Reads the bucket, and whether a run is alive
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: s3:GetObject
            Resource: [!Sub "${Bucket.Arn}/clusters/*", !Sub "${Bucket.Arn}/fleets/*"]
          - Effect: Allow
            Action: s3:ListBucket # Without it a missing object reads as a denial.
            Resource: !GetAtt Bucket.Arn
          - Effect: Allow
            Action: states:DescribeExecution
            Resource:
              - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${AWS::StackName}-upgrade:*
              - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${AWS::StackName}-fleet:*

  WriteJournal:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Writes clusters' journals
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: s3:PutObject
            Resource: !Sub ${Bucket.Arn}/clusters/*/journal.json

  TakeLock:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Takes clusters' locks
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: s3:PutObject
            Resource: !Sub ${Bucket.Arn}/clusters/*/lock.json

  WritePlan:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Writes plans
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: s3:PutObject
            Resource: !Sub ${Bucket.Arn}/clusters/*/plan.json

  WriteWatch:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Writes what runs have seen of clusters' workloads
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: s3:PutObject
            Resource: !Sub ${Bucket.Arn}/clusters/*/workloads.json

  WriteReport:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Writes reports
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: s3:PutObject
            Resource: [!Sub "${Bucket.Arn}/clusters/*/report.json", !Sub "${Bucket.Arn}/clusters/*/report.html"]

  ReleaseLock:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Releases clusters' locks
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: s3:DeleteObject
            Resource: !Sub ${Bucket.Arn}/clusters/*/lock.json

  ParkRuns:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Leaves word of a sleeping run, and wakes one that has been answered already
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [s3:PutObject, s3:DeleteObject]
            Resource: !Sub ${Bucket.Arn}/clusters/*/hold.json
          - Effect: Allow
            Action: states:SendTaskSuccess
            Resource: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-upgrade

  DriveRollouts:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Keeps rollouts' records, starts their runs, and stops those that have not begun
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: s3:PutObject
            Resource:
              - !Sub ${Bucket.Arn}/fleets/claims.json
              - !Sub ${Bucket.Arn}/fleets/*/rollout.json
              - !Sub ${Bucket.Arn}/fleets/*/versions-*.json
              - !Sub ${Bucket.Arn}/fleets/*/report.*
              - !Sub ${Bucket.Arn}/clusters/*/bake.json
              - !Sub ${Bucket.Arn}/clusters/*/stop.json
          - Effect: Allow
            Action: [states:StartExecution, states:SendTaskSuccess]
            Resource: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-upgrade

  SendNotices:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Sends notices, and remembers what it has said
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sns:Publish
            Resource: !Ref Topic
          - Effect: Allow
            Action: events:PutEvents
            Resource: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/default
            Condition:
              StringEquals: {events:source: eks-stepup}
          - Effect: Allow
            Action: [s3:GetObject, s3:PutObject]
            Resource: !Sub ${Bucket.Arn}/notices/*

  WriteTemplates:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Stores templates that are too large to send to CloudFormation inline
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: s3:PutObject
            Resource: !Sub ${Bucket.Arn}/templates/*

  CallHooks:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Invokes the functions that may be hooks
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: lambda:InvokeFunction
            Resource: !Split
              - ","
              - !Sub
                - arn:*:lambda:*:*:function:${Names}
                - Names: !Join [",arn:*:lambda:*:*:function:", !Ref HookFunctions]
            Condition:
              StringEquals: {aws:ResourceAccount: !Ref AWS::AccountId}

  AssumeReader:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Assumes the reader role in a cluster's account
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sts:AssumeRole
            Resource: !Sub arn:${AWS::Partition}:iam::*:role/${RolePrefix}-reader
            Condition:
              StringEquals:
                aws:ResourceAccount: !Split [",", !Join [",", [!Ref AWS::AccountId, !Join [",", !Ref ClusterAccounts]]]]

  AssumeOperator:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Assumes the operator role in a cluster's account
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sts:AssumeRole
            Resource: !Sub arn:${AWS::Partition}:iam::*:role/${RolePrefix}-operator
            Condition:
              StringEquals:
                aws:ResourceAccount: !Split [",", !Join [",", [!Ref AWS::AccountId, !Join [",", !Ref ClusterAccounts]]]]

  ClusterRoles:
    Type: AWS::CloudFormation::Stack
    Properties:
      TemplateURL: cluster-roles.yaml
      Parameters:
        DeploymentAccount: !Ref AWS::AccountId
        BucketName: !Ref Bucket
        ClusterNames: !Join [",", !Ref ClusterNames]
        StackNames: !Join [",", !Ref StackNames]
        ScalingGroupNames: !Join [",", !Ref ScalingGroupNames]
        ParameterPaths: !Join [",", !Ref ParameterPaths]
        TemplateBuckets: !Join [",", !Ref TemplateBuckets]
        StackPolicyArn: !Ref StackPolicyArn
        RolePrefix: !Ref RolePrefix
        PermissionsBoundaryArn: !Ref PermissionsBoundaryArn

  # What people may do. Attach these to their roles.

  RunUpgrades:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Starts, follows and stops runs, and reads their reports
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: cloudformation:DescribeStacks
            Resource: !Ref AWS::StackId
          - Effect: Allow
            Action: [states:StartExecution, states:SendTaskSuccess]
            Resource: [!Ref UpgradeStateMachine, !Ref FleetStateMachine]
          - Effect: Allow
            Action: states:DescribeExecution
            Resource:
              - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${AWS::StackName}-upgrade:*
              - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${AWS::StackName}-fleet:*
          - Effect: Allow
            Action: s3:ListBucket
            Resource: !GetAtt Bucket.Arn
          - Effect: Allow
            Action: s3:GetObject
            Resource: [!Sub "${Bucket.Arn}/clusters/*", !Sub "${Bucket.Arn}/fleets/*"]
          - Effect: Allow
            Action: s3:PutObject
            Resource: [!Sub "${Bucket.Arn}/clusters/*/stop.json", !Sub "${Bucket.Arn}/fleets/*/stop.json"]

  ApproveUpgrades:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: With RunUpgrades, approves and rejects plans
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: s3:PutObject
            Resource:
              - !Sub ${Bucket.Arn}/clusters/*/approval.json
              - !Sub ${Bucket.Arn}/clusters/*/override.json
              - !Sub ${Bucket.Arn}/fleets/*/approval.json

Outputs:
  StateMachineArn:
    Description: Start this with a request
    Value: !Ref UpgradeStateMachine
  FleetStateMachineArn:
    Description: Start this with a rollout's request
    Value: !Ref FleetStateMachine
  BucketName:
    Value: !Ref Bucket
  ReaderRoleArn:
    Description: Needs an access entry in the Kubernetes group stepup:reader
    Value: !GetAtt ClusterRoles.Outputs.ReaderRoleArn
  OperatorRoleArn:
    Description: Needs an access entry in the Kubernetes group stepup:operator
    Value: !GetAtt ClusterRoles.Outputs.OperatorRoleArn
  TopicArn:
    Description: Subscribe email or chat to this
    Value: !Ref Topic
  StartFunctionArn:
    Description: The target for more schedules and for EventBridge rules
    Value: !Ref StartFunction.Alias
  SchedulerRoleArn:
    Value: !GetAtt SchedulerRole.Arn
  RunPolicyArn:
    Description: For people who start, follow and stop runs
    Value: !Ref RunUpgrades
  ApprovePolicyArn:
    Description: In addition, for those who approve them
    Value: !Ref ApproveUpgrades
