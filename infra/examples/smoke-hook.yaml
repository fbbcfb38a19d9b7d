AWSTemplateFormatVersion: "2010-09-09"
Description: A hook for eks-stepup that passes once a URL has answered with a success five times in a row

Parameters:
  Url:
    Type: String
    AllowedPattern: https?://.+
    Description: A page of your application that shows it to work.

Resources:
  Hook:
    Type: AWS::Lambda::Function
    Properties:
      FunctionName: stepup-hook-smoke
      Runtime: python3.13
      Handler: index.handler
      Timeout: 60
      Role: !GetAtt Role.Arn
      Environment:
        Variables: {URL: !Ref Url}
      Code:
        ZipFile: |
          import os
          import urllib.request


          def handler(event: dict[str, str], context: object) -> dict[str, str | int]:
              try:
                  for _ in range(5):
                      urllib.request.urlopen(os.environ["URL"], timeout=10).close()
              except OSError as error:
                  # The run asks again until the hook's timeoutMinutes are up.
                  return {"status": "IN_PROGRESS", "message": str(error), "retryAfterSeconds": 30}
              return {"status": "SUCCEEDED", "message": f"{event['cluster']} answers at {event['point']}"}

  Role:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sts:AssumeRole
            Principal: {Service: lambda.amazonaws.com}
      ManagedPolicyArns:
        - !Sub arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaBasicExecutionRole
