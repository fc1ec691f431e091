AWSTemplateFormatVersion: "2010-09-09"
Description: What gemma-sre needs to run Gemma 4 on EC2 in one region. It launches nothing, and costs nothing.

Parameters:
  VpcId:
    Type: AWS::EC2::VPC::Id
  SubnetIds:
    Type: List<AWS::EC2::Subnet::Id>
    Description: One for each zone to try, in order. Each needs a route to the internet.
  WeightsBucket:
    Type: String
    Default: ""
    Description: A bucket that the servers may read, for an s3:// model.

Conditions:
  HasWeightsBucket: !Not [!Equals [!Ref WeightsBucket, ""]]

Resources:
  BotSecurityGroup:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: Members may call the model servers of gemma-sre
      VpcId: !Ref VpcId
      SecurityGroupEgress:
        - {IpProtocol: tcp, FromPort: 8000, ToPort: 8000, DestinationSecurityGroupId: !Ref ServerSecurityGroup}

  ServerSecurityGroup:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: The model servers of gemma-sre
      VpcId: !Ref VpcId

  FromTheBot:
    Type: AWS::EC2::SecurityGroupIngress
    Properties:
      GroupId: !Ref ServerSecurityGroup
      SourceSecurityGroupId: !Ref BotSecurityGroup
      IpProtocol: tcp
      FromPort: 8000
      ToPort: 8000

  ServerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: ec2.amazonaws.com}
            Action: sts:AssumeRole
      ManagedPolicyArns:
        - !Sub arn:${AWS::Partition}:iam::aws:policy/AmazonSSMManagedInstanceCore
      Policies:
        - PolicyName: serve
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [secretsmanager:GetSecretValue]
                Resource:
                  - !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:gemma-sre/api-key-??????
                  - !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:gemma-sre/hf-token-??????
              - Effect: Allow
                Action: [logs:CreateLogGroup, logs:CreateLogStream, logs:PutLogEvents, logs:PutRetentionPolicy]
                Resource: !Sub arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:/gemma-sre/*
              - Effect: Allow
                Action: [ecr:BatchGetImage, ecr:GetAuthorizationToken, ecr:GetDownloadUrlForLayer]
                Resource: "*"

  ServerWeightsPolicy:
    Type: AWS::IAM::Policy
    Condition: HasWeightsBucket
    Properties:
      PolicyName: read-weights
      Roles: [!Ref ServerRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [s3:GetObject, s3:ListBucket]
            Resource:
              - !Sub arn:${AWS::Partition}:s3:::${WeightsBucket}
              - !Sub arn:${AWS::Partition}:s3:::${WeightsBucket}/*

  ServerProfile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      Roles: [!Ref ServerRole]

  BotPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Attach to the role or user that gemma-sre runs as
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: Look
            Effect: Allow
            Action:
              - ec2:DescribeImages
              - ec2:DescribeInstances
              - ec2:DescribeRouteTables
              - ec2:DescribeSecurityGroups
              - ec2:DescribeSpotInstanceRequests
              - ec2:DescribeSpotPriceHistory
              - ec2:DescribeSubnets
              - pricing:GetProducts
            Resource: "*"
          - Sid: LaunchOnlyWithOurTag
            Effect: Allow
            Action: [ec2:RunInstances]
            Resource:
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:volume/*
            Condition:
              "Null": {aws:RequestTag/gemma-sre:deployment: "false"}
          - Sid: LaunchIntoOurSecurityGroup
            Effect: Allow
            Action: [ec2:RunInstances]
            Resource:
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}::image/*
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}::snapshot/*
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:subnet/*
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:network-interface/*
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:spot-instances-request/*
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:security-group/${ServerSecurityGroup}
          - Sid: TagOnlyAtLaunch
            Effect: Allow
            Action: [ec2:CreateTags]
            Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:*/*
            Condition:
              StringEquals: {ec2:CreateAction: RunInstances}
          - Sid: KeepTheDeadlineAndOverrides
            Effect: Allow
            Action: [ec2:CreateTags]
            Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
            Condition:
              "Null": {aws:ResourceTag/gemma-sre:deployment: "false"}
              ForAllValues:StringLike: {aws:TagKeys: ["gemma-sre:stop-at", "gemma-sre:approved-*"]}
          - Sid: ChangeOnlyWhatHasOurTag
            Effect: Allow
            Action:
              - ec2:CancelSpotInstanceRequests
              - ec2:GetConsoleOutput
              - ec2:ModifyInstanceAttribute
              - ec2:StartInstances
              - ec2:StopInstances
              - ec2:TerminateInstances
              - ssm:StartSession
            Resource:
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:spot-instances-request/*
            Condition:
              "Null": {aws:ResourceTag/gemma-sre:deployment: "false"}
          - Sid: ForwardAPortButOpenNoShell
            Effect: Allow
            Action: [ssm:StartSession]
            Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}::document/AWS-StartPortForwardingSession
          - Sid: CarryASessionsData # it takes the session's token too; a role's session id lacks its user id
            Effect: Allow
            Action: [ssmmessages:OpenDataChannel]
            Resource: "*"
          - Sid: ResumeAndEndOwnSessions
            Effect: Allow
            Action: [ssm:ResumeSession, ssm:TerminateSession]
            Resource: "*"
            Condition:
              StringLike: {ssm:resourceTag/aws:ssmmessages:session-id: "${aws:userid}*"}
          - Sid: GiveServersTheirRole
            Effect: Allow
            Action: [iam:PassRole]
            Resource: !GetAtt ServerRole.Arn
            Condition:
              StringEquals: {iam:PassedToService: ec2.amazonaws.com}
          - Sid: FirstUseOfSpot
            Effect: Allow
            Action: [iam:CreateServiceLinkedRole]
            Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/aws-service-role/spot.amazonaws.com/*
            Condition:
              StringEquals: {iam:AWSServiceName: spot.amazonaws.com}
          - Sid: FindThisStackAndTheImage
            Effect: Allow
            Action: [ssm:GetParameter]
            Resource:
              - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/gemma-sre/ec2/*
              - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}::parameter/aws/service/deeplearning/*
          - Sid: KeepTheApiKey
            Effect: Allow
            Action: [secretsmanager:CreateSecret, secretsmanager:GetSecretValue]
            Resource: !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:gemma-sre/api-key-??????
          - Sid: WriteButNeverReadTheHubToken
            Effect: Allow
            Action: [secretsmanager:CreateSecret, secretsmanager:PutSecretValue]
            Resource: !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:gemma-sre/hf-token-??????
          - Sid: ReadQuotas
            Effect: Allow
            Action:
              - servicequotas:GetAWSDefaultServiceQuota
              - servicequotas:GetServiceQuota
              - servicequotas:ListRequestedServiceQuotaChangeHistoryByQuota
            Resource: "*"
          - Sid: AskOnlyForGpuQuotas
            Effect: Allow
            Action: [servicequotas:RequestServiceQuotaIncrease]
            Resource:
              - !Sub arn:${AWS::Partition}:servicequotas:${AWS::Region}:${AWS::AccountId}:ec2/L-DB2E81BA
              - !Sub arn:${AWS::Partition}:servicequotas:${AWS::Region}:${AWS::AccountId}:ec2/L-3819A6DF
          - Sid: ReadTheServersLogs
            Effect: Allow
            Action: [logs:FilterLogEvents, logs:GetQueryResults, logs:StartQuery]
            Resource: !Sub arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:/gemma-sre/*
          - Sid: StopASlowQuery
            Effect: Allow
            Action: [logs:StopQuery]
            Resource: "*"

  BotWeightsPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasWeightsBucket
    Properties:
      Description: Attach beside BotPolicy, so that gemma-sre can list the weights
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [s3:ListBucket]
            Resource: !Sub arn:${AWS::Partition}:s3:::${WeightsBucket}

  SubnetIdsParameter:
    Type: AWS::SSM::Parameter
    Properties:
      Name: /gemma-sre/ec2/subnet-ids
      Type: StringList
      Value: !Join [",", !Ref SubnetIds]

  SecurityGroupIdsParameter:
    Type: AWS::SSM::Parameter
    Properties:
      Name: /gemma-sre/ec2/security-group-ids
      Type: StringList
      Value: !GetAtt ServerSecurityGroup.GroupId

  InstanceProfileParameter:
    Type: AWS::SSM::Parameter
    Properties:
      Name: /gemma-sre/ec2/instance-profile
      Type: String
      Value: !Ref ServerProfile

  StackVersionParameter:
    Type: AWS::SSM::Parameter
    Properties:
      Name: /gemma-sre/ec2/stack-version
      Type: String
      Value: "2"

Outputs:
  BotPolicy:
    Description: Attach this policy to the role or user that gemma-sre runs as
    Value: !Ref BotPolicy
  BotWeightsPolicy:
    Condition: HasWeightsBucket
    Description: Attach this one too, for the models command
    Value: !Ref BotWeightsPolicy
  BotSecurityGroup:
    Description: Add this group to a bot that runs inside the VPC
    Value: !GetAtt BotSecurityGroup.GroupId
