use Plack::Request;

sub {
    my $request = Plack::Request->new(shift);
    [200, [], ['hello ' . $request->address . ' ' . $request->content]];
};
