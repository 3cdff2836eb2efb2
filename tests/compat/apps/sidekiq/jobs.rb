class Record
  include Sidekiq::Worker

  def perform(number)
    sleep 0.5
    File.write('done', "#{number}\n", mode: 'a')
  end
end
