call buy(5, 'Harness');
call buy(2, 'Helmet')
