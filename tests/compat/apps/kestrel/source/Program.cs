var app = WebApplication.Create(args);
app.Map("/", async (HttpRequest request) =>
    $"hello {request.HttpContext.Connection.RemoteIpAddress} {await new StreamReader(request.Body).ReadToEndAsync()}");
app.Run();
