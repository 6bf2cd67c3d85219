# A Slack app for Tidegate. Replace the four URLs with the stack's SlackUrl output.
display_information:
  name: Tidegate bot
features:
  bot_user:
    display_name: tidegate-bot
  app_home:
    messages_tab_enabled: true
    messages_tab_read_only_enabled: false
  slash_commands:
    - command: /ask
      description: Ask the bot
      url: https://example.com/slack
oauth_config:
  scopes:
    bot: ["app_mentions:read", "chat:write", "commands", "im:history"]
settings:
  event_subscriptions:
    request_url: https://example.com/slack
    # The last is the stop button, which Slack shows in apps that are set up as agents.
    bot_events: [app_mention, message.im, agent_session_stopped]
  interactivity:
    is_enabled: true
    request_url: https://example.com/slack
    message_menu_options_url: https://example.com/slack
  org_deploy_enabled: false
  socket_mode_enabled: false
