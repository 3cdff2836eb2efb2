# An ASP.NET Core app, after `dotnet publish`.
services:
  web:
    command: dotnet app.dll --urls http://127.0.0.1:${PORT}
    listen: http://127.0.0.1:8000
